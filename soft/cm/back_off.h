#pragma once

#include <algorithm>

#include "dapl/loop/loop.h"

namespace dapl::soft {

// Delays that double with each failure, so that many processes which retry do not overload a host.
class BackOff {
 public:
  // The clock's low digits spread the attempts that were refused together.
  Clock::duration next_delay() noexcept {
    const Clock::duration delay = kFirstDelay * (1U << std::min(failures_++, kMostDoublings));
    return delay / 2 + Clock::now().time_since_epoch() % delay;
  }
  uint32_t failures() const { return failures_; }

 private:
  static constexpr std::chrono::milliseconds kFirstDelay{2};
  static constexpr uint32_t kMostDoublings = 8;

  uint32_t failures_ = 0;
};

}  // namespace dapl::soft
