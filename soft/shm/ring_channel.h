#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "dapl/loop/loop.h"
#include "soft/shm/page_reclaimer.h"
#include "soft/shm/ring.h"

namespace dapl::soft {

// The memory that the two ends of a connection share. Index 0 belongs to the active side. A change to it, to
// Ring or to Poller needs a new CmMessage::kVersion.
struct SharedConnection {
  // Seldom written, so the peer mostly finds it in its own cache.
  struct alignas(kSharedLine) Side {
    SharedWord poller;  // its number in the side's PollerTable
    SharedWord idle;    // the ring's number there plus one, while no poll looks at it; cleared by the peer
    SharedWord waking;  // a wake-up is on its way to the side, which clears this before it looks
    SharedWord closed;  // on purpose
  };

  std::array<Side, 2> sides;
  std::array<Ring, 2> rings;  // by writer
};

// Frames through a pair of rings. The Unix socket carries only wake-ups, and the news of the peer's end.
class RingChannel final : public FrameChannel {
 public:
  enum class Role { Active, Passive };
  struct Memory {
    Role role;
    Mapping connection;
    std::shared_ptr<Mapping> peer_pollers;  // null if it could not be mapped: the peer is then always woken
    bool reserved = false;                  // see sealed_memory()
  };

  RingChannel(Loop& loop, const Lane& lane, Memory memory, Descriptor socket);

  // `woken` is called for each wake-up, and when the peer has gone.
  void start(std::function<void()> woken);
  void stop() noexcept override;

  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from) noexcept override;
  void begin_closing() noexcept override;
  void write_final(const Frame& frame) noexcept override;

  // For Transport's fast paths.
  static constexpr uint32_t kSmallPayload = Ring::kSlotPayload;
  bool has_frame() const { return reader_.ready(); }
  const std::byte* peek_small(Frame& frame) const { return reader_.peek_small(frame); }
  void skip_small() { reader_.skip_slot(); }
  bool has_room_for_small() const { return writer_.has_free_slot(); }
  std::byte* small_payload() const { return writer_.slot_payload(); }
  void write_small(const Frame& frame) noexcept {
    writer_.write_small(frame);
    announce();
  }

  // Our side.
  RingReader& reader() { return reader_; }
  bool has_input() const { return reader_.ready() || closing_; }
  void set_poller(uint32_t number) { ours_.poller = number; }
  // From now on the peer's next frame sets ready bit `number` in our Poller.
  void set_idle(uint32_t number) { ours_.idle = number + 1; }
  bool is_idle() const { return ours_.idle != 0; }

  // The peer's side.
  RingWriter& writer() { return writer_; }
  const RingWriter& writer() const { return writer_; }
  Poller& peer_poller() const { return peer_pollers_[theirs_.poller & peer_poller_mask_]; }
  bool peer_is_polling() const { return peer_poller().polling != 0; }
  bool peer_is_waking() const { return theirs_.waking != 0; }
  // The exchange is also a fence. So either the peer's handler has yet to clear the word, and sees our frames
  // after that, or we see that it has and send another wake-up.
  void wake_peer() noexcept {
    if (theirs_.waking.exchange(1) == 0) send_wake_up();
  }
  // The system call takes longer than a writer waits for its reader, so two ends that wake each other would
  // go on doing so for ever. This one therefore stands for a wake-up of our own while it lasts, and the
  // caller must take all input afterwards. False if a wake-up was already on its way.
  bool wake_peer_before_reading() noexcept {
    if (theirs_.waking.exchange(1) != 0) return false;
    ours_.waking = 1;
    send_wake_up();
    ours_.waking.exchange(0);
    return true;
  }

 private:
  void announce() noexcept {
    if (theirs_.idle != 0) [[unlikely]] {
      set_peers_ready_bit();
    }
  }
  void set_peers_ready_bit() noexcept;
  void socket_ready() noexcept;
  bool next_at_end(Frame& frame) noexcept;
  void send_wake_up() noexcept;

  RingReader reader_;
  RingWriter writer_;
  SharedConnection::Side& ours_;
  SharedConnection::Side& theirs_;
  Poller* peer_pollers_;
  uint32_t peer_poller_mask_;
  bool closing_ = false;

  Memory memory_;
  PageReclaimer reclaimer_;
  Descriptor socket_;
  std::function<void()> woken_;
  Watch watch_;
  Timer wake_again_;
  std::optional<Frame> final_ack_;  // the peer's, given after the frames in its ring
};

}  // namespace dapl::soft
