// What carries frames between two queue pairs. Like all of this provider, it is guarded by the adapter's
// lock. Nothing here blocks or is a cancellation point.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>

#include "dapl/seam/connection_manager.h"
#include "soft/protocol/frame.h"

namespace dapl::soft {

class Pollable;

using Pieces = std::span<const iovec>;

// One step of a transfer that one end carries out by itself.
struct DirectCopy {
  // Bounds how long the adapter's lock is held, and how long a peer that frees the memory must wait.
  static constexpr uint32_t kLargestStep = 1U << 20;

  Privileges right;        // the one it needs of the remote region, which also tells a write from a read
  DAT_LMR_TRIPLET remote;  // the whole transfer
  uint32_t offset;
  uint32_t size;
  Pieces local;

  bool is_write() const { return (right & DAT_MEM_PRIV_WRITE_FLAG) != 0; }
};

class DirectPath {
 public:
  // False if the transfer must go by frames instead, which leaves any refusal to the target.
  virtual bool copy(const DirectCopy& step) noexcept = 0;

 protected:
  ~DirectPath() = default;
};

class Channel {
 public:
  struct Traits {
    uint32_t max_payload;                 // an inline send must fit
    uint32_t polls_before_acknowledging;  // in the hope of a frame to ride on
    uint32_t polls_before_parking;
    uint32_t smallest_offer;  // of sends worth copying directly, where there is a DirectPath
  };

  struct End {
    Ending ending;
    const char* cause;  // null while the channel is open
  };

  explicit Channel(const Traits& traits) : traits_(traits) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  // From now on `owner` is woken when there is input, room for blocked output, or an end.
  virtual void start(Pollable& owner) = 0;
  // The owner will not look again until woken. False if there is work already.
  virtual bool park() noexcept = 0;

  // Takes the next header. The last payload must have been read, unless it was shown.
  virtual bool next(Frame& frame) noexcept = 0;
  // The payload of the last header if all of it is at hand, else null. Valid until the next input call.
  const std::byte* shown() const { return shown_; }
  // Takes up to `size` bytes, which must not exceed what is left of the payload. Null discards them.
  virtual size_t read(std::byte* to, size_t size) noexcept = 0;
  // Writes on from byte `from` of header and payload together, and returns how far it came.
  virtual size_t write(const Frame& frame, Pieces payload, size_t from) noexcept = 0;

  // We are closing: makes input of whatever the peer has acknowledged but not yet said.
  virtual void begin_closing() noexcept {}
  // Sends a last header, if that can be done at once.
  virtual void write_last(const Frame& frame) noexcept = 0;
  // An acknowledgement is being held back: leaves it where the peer will find it should this process die.
  virtual void bequeath(uint32_t acknowledged) noexcept = 0;

  virtual DirectPath* direct_path() noexcept { return nullptr; }

  const Traits& traits() const { return traits_; }
  // Set when all input has been taken and no more will come.
  const End& end() const { return end_; }

 protected:
  static constexpr End kClosedByPeer{Ending::Disconnected, "the peer closed the connection or exited"};

  void set_end(const End& end) { end_ = end; }
  void show(const std::byte* payload) { shown_ = payload; }

 private:
  Traits traits_;
  End end_{};
  const std::byte* shown_ = nullptr;
};

}  // namespace dapl::soft
