#pragma once

#include "dapl/loop/loop.h"
#include "soft/shm/ring.h"

namespace dapl::soft {

// Gives the pages of a connection's byte rings back to the system once it has been idle for about a second.
// Each side first releases all that it has read. One tick later it frees what is vacant in the ring that it
// writes, where the peer has no business.
class Sweeper {
 public:
  Sweeper(Loop& loop, RingWriter& writer, RingReader& reader)
      : writer_(writer), reader_(reader), tick_(loop, [this] { tick(); }) {}

  // No payload that has been taken is still needed.
  void note_rest() noexcept {
    read_at_rest_ = reader_.position();
    if (traffic() - traffic_at_sweep_ >= kLeastTraffic && !tick_.running()) watch();
  }

 private:
  static constexpr uint32_t kLeastTraffic = 4096;
  static constexpr std::chrono::milliseconds kTick{500};

  uint32_t traffic() const { return writer_.position().bytes + reader_.position().bytes; }
  void watch() noexcept;
  void tick() noexcept;

  RingWriter& writer_;
  RingReader& reader_;
  Ring::Position read_at_rest_{};
  uint32_t traffic_at_tick_ = 0;
  uint32_t traffic_at_sweep_ = 0;
  bool released_ = false;
  Timer tick_;
};

}  // namespace dapl::soft
