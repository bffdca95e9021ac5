#pragma once

#include <functional>
#include <optional>

#include "dapl/loop/loop.h"
#include "soft/shm/cross_process_reader.h"
#include "soft/shm/page_reclaimer.h"
#include "soft/shm/ring.h"

namespace dapl::soft {

// The memory that the two ends of a connection share. Index 0 belongs to the active side.
struct SharedConnection {
  // Seldom written, so the peer mostly finds it in its own cache.
  struct alignas(kSharedLine) Side {
    SharedWord poller;   // its number in the side's PollerTable
    SharedWord parked;   // the ring's number there plus one, while nobody looks at it; cleared by the peer
    SharedWord stalled;  // the side has more to write, and counts on its consumer's polls to do so
    SharedWord waking;   // a wake-up is on its way to the side, which clears this before it looks
    SharedWord closed;
  };

  std::array<Side, 2> sides;
  std::array<Ring, 2> rings;  // by writer
};

// Frames through a pair of rings. The Unix socket carries only wake-ups, and the news of the peer's end.
class RingChannel final : public FrameChannel {
 public:
  enum class Role { Active, Passive };

  RingChannel(Loop& loop, const Lane& lane, Role role, Mapping memory, std::shared_ptr<Mapping> peer_pollers);

  // Before start(). False if the system does not allow it.
  bool try_reading(pid_t peer, const ReadInvitation& invitation);
  void take_socket(Descriptor socket) noexcept { socket_ = std::move(socket); }
  // `woken` is called for each wake-up, and when the peer has gone.
  void start(std::function<void()> woken);
  void stop() noexcept override;

  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  void publish(uint32_t acknowledged, bool frame_pending) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from, bool last) noexcept override;
  void begin_closing() noexcept override;
  void write_last(const Frame& frame) noexcept override;

  DirectReader* direct_reader() noexcept { return direct_reader_ ? &*direct_reader_ : nullptr; }

  // Our side.
  bool has_input() const { return reader_.ready() || closing_; }
  void set_poller(uint32_t number) { ours_.poller = number; }
  // From now on the peer's next frame marks ring `number` in our Poller, and wakes us unless that has a
  // session. False if there is input already.
  bool park(uint32_t number) noexcept;
  bool parked() const { return ours_.parked != 0; }
  bool stalled() const { return stalled_; }
  void set_stalled(bool stalled) {
    if (std::exchange(stalled_, stalled) != stalled) ours_.stalled = stalled ? 1 : 0;
  }

  // The peer's side.
  Poller& peer_poller() const { return (*peer_pollers_)[theirs_.poller % peer_pollers_->size()]; }
  bool peer_stalled() const { return theirs_.stalled != 0; }
  bool peer_is_waking() const { return theirs_.waking != 0; }
  void wake_peer() noexcept {
    if (!peer_is_waking() && theirs_.waking.exchange(1) == 0) send_wake_up();
  }
  RingWriter& writer() { return writer_; }

 private:
  void socket_ready() noexcept;
  bool next_at_end(Frame& frame) noexcept;
  void unpark_peer() noexcept;
  void send_wake_up() noexcept;

  Mapping memory_;
  SharedConnection::Side& ours_;
  SharedConnection::Side& theirs_;
  PollerTable::Pollers* peer_pollers_;
  RingWriter writer_;
  RingReader reader_;
  uint32_t run_written_ = 0;  // frames, halved by each request that comes the other way
  bool stalled_ = false;
  bool closing_ = false;
  PageReclaimer reclaimer_;

  std::shared_ptr<Mapping> peer_table_;
  Descriptor socket_;
  std::function<void()> woken_;
  Watch watch_;
  Timer wake_again_;
  std::optional<Frame> last_word_;  // the peer's, given after the frames in its ring
  std::optional<CrossProcessReader> direct_reader_;
};

}  // namespace dapl::soft
