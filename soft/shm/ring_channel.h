#pragma once

#include <optional>

#include "soft/progress.h"
#include "soft/shm/copier.h"
#include "soft/shm/ring.h"
#include "soft/shm/sweeper.h"

namespace dapl::soft {

// The memory that the two ends of a connection share. Index 0 belongs to the active side.
struct SharedConnection {
  struct Side {
    // The side's bell plus one while it is not looking at its rings. Whoever clears this must wake it.
    alignas(2 * kCacheLine) std::atomic<uint32_t> parked;
    // Read only at the end, so the owner keeps the line in its cache.
    alignas(2 * kCacheLine) std::atomic<uint32_t> acknowledged;
    std::atomic<uint32_t> verdict;
    Gate gate;  // into this side's memory
  };

  std::array<Side, 2> sides;
  std::array<Ring, 2> rings;  // by writer
};

// Frames through a pair of rings. The Unix socket carries only wake-ups, and the news of the peer's end.
class RingChannel final : public Channel {
 public:
  enum class Role { Active, Passive };

  // `socket` must outlive the channel.
  RingChannel(Loop& loop, Progress& progress, const Descriptor& socket, Role role, Mapping memory,
              std::shared_ptr<Mapping> peer_bells);
  ~RingChannel() override;

  // Lets the peer copy, and finds out whether we can. Returns 0 if so, else the errno.
  int try_cross_copy(Gates& gates, pid_t peer, const CopyOffer& offer);

  void start(Pollable& owner) override;
  bool park() noexcept override;
  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from) noexcept override;
  void begin_closing() noexcept override;
  void write_last(const Frame& frame) noexcept override;
  void bequeath(uint32_t acknowledged) noexcept override;
  DirectPath* direct_path() noexcept override { return copier_ ? &*copier_ : nullptr; }

 private:
  void socket_ready() noexcept;
  bool next_at_end(Frame& frame) noexcept;

  void notify() noexcept;
  void wake_peer() noexcept;
  void send_wake_up() noexcept;

  Progress& progress_;
  const Descriptor& socket_;
  Mapping memory_;
  std::shared_ptr<Mapping> peer_bells_;
  SharedConnection::Side& ours_;
  SharedConnection::Side& theirs_;
  RingWriter writer_;
  RingReader reader_;

  Pollable* owner_ = nullptr;
  uint32_t bell_ = 0;
  Watch watch_;
  Timer wake_again_;
  Sweeper sweeper_;

  // Frames in a row with nothing but acknowledgements going the other way.
  uint32_t run_written_ = 0;
  uint32_t run_read_ = 0;
  uint32_t rest_ = 0;  // polls still to be skipped
  bool rest_due_ = false;

  bool closing_ = false;
  std::optional<Frame> last_word_;  // the peer's, given after the frames in its ring

  std::optional<GateKeeper> keeper_;
  std::optional<Copier> copier_;
};

}  // namespace dapl::soft
