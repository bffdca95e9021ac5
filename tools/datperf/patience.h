// Keeps one wait from lasting for ever, at no cost to a short one.
#pragma once

#include <chrono>
#include <cstdint>

#include "tools/datperf/control.h"

namespace datperf {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Patience {
 public:
  Patience(const Control& control, uint64_t timeout_seconds)
      : control_(&control), timeout_(timeout_seconds) {}
  // For a wait that does not depend on the other end.
  explicit Patience(uint64_t timeout_seconds) : timeout_(timeout_seconds) {}

  // Call after each empty poll.
  void spin() {
    if (++spins_ % kSpinsPerCheck == 0) [[unlikely]]
      check();
  }
  // Throws if the other end has gone or the time is up. After a millisecond it also yields, for an end that
  // shares this CPU.
  void check();

 private:
  static constexpr uint32_t kSpinsPerCheck = 1024;

  const Control* control_ = nullptr;
  std::chrono::seconds timeout_;
  Clock::time_point first_check_{};
  uint32_t spins_ = 0;
};

}  // namespace datperf
