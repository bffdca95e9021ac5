#pragma once

#include <chrono>
#include <ctime>

namespace dapl {

// Monotonic, so that setting the time of day moves no deadline.
using Clock = std::chrono::steady_clock;

inline timespec to_timespec(Clock::duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {.tv_sec = static_cast<time_t>(seconds.count()),
          .tv_nsec = static_cast<long>(std::chrono::nanoseconds(duration - seconds).count())};
}

}  // namespace dapl
