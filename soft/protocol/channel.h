#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <optional>
#include <span>

#include "dapl/seam/connection_manager.h"
#include "soft/protocol/frame.h"

namespace dapl::soft {

using Pieces = std::span<const iovec>;

// Carries frames between two queue pairs. It decides nothing, never blocks, and reaches no cancellation
// point. From start() to stop() it is guarded by its queue pair's lane.
class FrameChannel {
 public:
  struct End {
    Ending ending;
    const char* cause;  // null if `error` is all that is known
    int error;          // an errno, or 0
  };

  // An inline request must fit in `max_payload`.
  explicit FrameChannel(uint32_t max_payload) : max_payload_(max_payload) {}
  FrameChannel(const FrameChannel&) = delete;
  FrameChannel& operator=(const FrameChannel&) = delete;
  virtual ~FrameChannel() = default;

  // Takes the next header. The last payload must have been read, unless it was at hand.
  virtual bool next(Frame& frame) noexcept = 0;
  // The payload of the last header if all of it has come, else null. Valid until the next input call.
  const std::byte* at_hand() const { return at_hand_; }
  // Takes up to `size` bytes, which must not exceed what is left of the payload. Null discards them.
  virtual size_t read(std::byte* to, size_t size) noexcept = 0;

  // Writes on from byte `from` of header and payload together, and returns how far it came. The channel may
  // keep the frame back until push().
  virtual size_t write(const Frame& frame, Pieces payload, size_t from) noexcept = 0;
  // False if some of what was written is still waiting for room.
  virtual bool push() noexcept { return true; }

  // We are closing: makes input of whatever the peer has acknowledged so far.
  virtual void begin_closing() noexcept = 0;
  // Sends the final header, if that can be done at once.
  virtual void write_final(const Frame& frame) noexcept = 0;
  // Stops its timers and watches, so that it can be destroyed without the lane.
  virtual void stop() noexcept {}

  uint32_t max_payload() const { return max_payload_; }
  // Set when all input has been taken and no more will come.
  const std::optional<End>& end() const { return end_; }

 protected:
  static constexpr End kDisconnected{Ending::Disconnected, "the peer disconnected"};
  static constexpr End kVanished{Ending::Vanished, "the peer exited or was killed without a disconnect"};

  void set_at_hand(const std::byte* payload) { at_hand_ = payload; }
  void set_end(const End& end) { end_ = end; }

 private:
  uint32_t max_payload_;
  std::optional<End> end_;
  const std::byte* at_hand_ = nullptr;
};

}  // namespace dapl::soft
