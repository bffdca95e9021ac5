#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>

#include "dapl/seam/connection_manager.h"
#include "soft/protocol/frame.h"

namespace dapl::soft {

using Pieces = std::span<const iovec>;

// Reads the peer's registered memory with no help from the peer.
class DirectReader {
 public:
  // Fills `local` from `offset` within `source`. False if the read must go by frames instead, which leaves
  // any refusal to the target; `local` may have changed by then.
  virtual bool read(const DAT_LMR_TRIPLET& source, uint32_t offset, Pieces local) noexcept = 0;

 protected:
  ~DirectReader() = default;
};

// Carries frames between two queue pairs. It decides nothing, never blocks, and reaches no cancellation
// point. From start() to stop() it is guarded by its queue pair's lane.
class FrameChannel : public CacheAligned {
 public:
  struct Traits {
    uint32_t max_payload;  // an inline request must fit
    // A round trip is dear. So requests follow fetches without waiting for their replies, and a request that
    // comes too early waits in the channel for a moment before it is refused.
    bool pipelined;
    // The peer is of release 0.1, which wants every request acknowledged without setting kAckRequest.
    bool always_acknowledge;
    uint32_t first_count;  // of requests, before any has been acknowledged
  };

  struct End {
    Ending ending;
    const char* cause;  // null while the channel is open
  };

  explicit FrameChannel(const Traits& traits) : traits_(traits) {}
  FrameChannel(const FrameChannel&) = delete;
  FrameChannel& operator=(const FrameChannel&) = delete;
  virtual ~FrameChannel() = default;

  // Takes the next header. The last payload must have been read, unless it was at hand.
  virtual bool next(Frame& frame) noexcept = 0;
  // The payload of the last header if all of it has come, else null. Valid until the next input call.
  const std::byte* at_hand() const { return at_hand_; }
  // Takes up to `size` bytes, which must not exceed what is left of the payload. Null discards them.
  virtual size_t read(std::byte* to, size_t size) noexcept = 0;
  // Ends a batch of input, and leaves `acknowledged` where the peer finds it even if this process dies now.
  // `frame_pending`: the frame last taken is not finished with.
  virtual void publish(uint32_t acknowledged, bool frame_pending) noexcept = 0;

  // Writes on from byte `from` of header and payload together, and returns how far it came. Unless this is
  // the `last` frame for now, the channel may keep it back until push().
  virtual size_t write(const Frame& frame, Pieces payload, size_t from, bool last) noexcept = 0;
  // False if some of what was written is still waiting for room.
  virtual bool push() noexcept { return true; }

  // We are closing: makes input of whatever the peer has acknowledged but not yet said.
  virtual void begin_closing() noexcept = 0;
  // Sends a last header, if that can be done at once.
  virtual void write_last(const Frame& frame) noexcept = 0;
  // Stops its timers and watches, so that it can be destroyed without the lane.
  virtual void stop() noexcept {}

  const Traits& traits() const { return traits_; }
  // Set when all input has been taken and no more will come.
  const End& end() const { return end_; }
  void set_end(const End& end) { end_ = end; }

 protected:
  static constexpr End kClosedByPeer{Ending::Disconnected, "the peer closed the connection or exited"};

  void set_at_hand(const std::byte* payload) { at_hand_ = payload; }

 private:
  Traits traits_;
  End end_{};
  const std::byte* at_hand_ = nullptr;
};

}  // namespace dapl::soft
