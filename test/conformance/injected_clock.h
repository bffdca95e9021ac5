// Control over the time that the library sees, so that no test has to be quicker than one of its timers.
// This program defines clock_gettime, which then serves every library in the process.
#pragma once

#include <chrono>

namespace support {

// While this lives, the monotonic clock stands still for every thread but its own, so the event thread finds
// no timer due. Afterwards the clock shows the true time again. One at a time.
class StoppedClock {
 public:
  StoppedClock();
  StoppedClock(const StoppedClock&) = delete;
  StoppedClock& operator=(const StoppedClock&) = delete;
  ~StoppedClock();
};

// Moves the monotonic clock forward for good, as a suspension does. The kernel's clock stays behind, and a
// sleep until some time lasts that much longer. So use it only in a Child that is killed afterwards.
void skip_time(std::chrono::microseconds time);

}  // namespace support
