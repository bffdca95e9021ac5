#pragma once

#include "dapl/loop/loop.h"
#include "soft/shm/ring.h"

namespace dapl::soft {

// Gives the vacant pages of a byte ring back to the system once its writer has been idle for about a second.
class PageReclaimer {
 public:
  PageReclaimer(const Lane& lane, RingWriter& writer) : writer_(writer), timer_(lane, [this] { check(); }) {}

  void note_write() noexcept {
    if (!timer_.running() && writer_.position().bytes - written_at_reclaim_ >= kLeastBytes) watch();
  }
  void stop() noexcept { timer_.stop(); }

 private:
  static constexpr uint32_t kLeastBytes = 4096;
  static constexpr std::chrono::milliseconds kInterval{500};

  void watch() noexcept;
  void check() noexcept;

  RingWriter& writer_;
  uint32_t written_at_check_ = 0;
  uint32_t written_at_reclaim_ = Ring::kStart.bytes;
  Timer timer_;
};

}  // namespace dapl::soft
