#pragma once

#include <chrono>
#include <cstdint>

#include "dapl/base/clock.h"

namespace dapl::soft {

// The watchdog's period.
inline constexpr std::chrono::microseconds kPeriod{1000};
// This many frames make a stream.
inline constexpr uint32_t kStreamLength = 64;
// Once the watchdog has had to move something, no stream begins for this long. So a consumer whose calls keep
// stopping in mid-stream loses two periods in this time, and no more.
inline constexpr std::chrono::seconds kStreamBackOff{1};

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
