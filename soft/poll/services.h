#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "dapl/base/clock.h"

namespace dapl::soft {

// The watchdog's period.
inline constexpr std::chrono::microseconds kPeriod{1000};
// This many frames make a stream.
inline constexpr uint32_t kStreamLength = 64;

// Keeps streams from beginning for a second, once the watchdog has twice had to move what the calls had left.
// So a consumer that keeps stopping in mid-stream loses two periods a second, and one that has merely lost
// its processor for a moment loses nothing more.
class StreamBackOff {
 public:
  static constexpr std::chrono::seconds kTime{1};

  bool allows_stream(Clock::time_point now) const { return now >= until_; }
  void note_rescue(Clock::time_point now) {
    if (now - std::exchange(last_rescue_, now) < 2 * kTime) until_ = now + kTime;
  }

 private:
  Clock::time_point last_rescue_;
  Clock::time_point until_;
};

// The clock, the timers and the scheduler, as a poller sees them. Each poller has one of its own, and calls
// it with the lane held. Tests supply their own.
class PollerServices {
 public:
  virtual Clock::time_point now() const noexcept = 0;
  // While this is on, the poller's watchdog() is called once in each period.
  virtual void set_watchdog(bool on) noexcept = 0;
  // Has the event thread call the poller's serve() soon.
  virtual void defer() noexcept = 0;
  // The caller's processor, plus one; 0 if that is not known.
  virtual uint32_t processor() const noexcept = 0;
  // Gives up the processor once the lane is released.
  virtual void yield() noexcept = 0;

 protected:
  ~PollerServices() = default;
};

}  // namespace dapl::soft
