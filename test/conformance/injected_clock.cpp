#include "test/conformance/injected_clock.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#include "test/support/check.h"

namespace support::injected_clock {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

// In nanoseconds. Relaxed accesses keep these from hiding a race from ThreadSanitizer.
std::atomic<int64_t> stopped_at = 0;  // Zero while the clock runs.
std::atomic<int64_t> skipped = 0;
thread_local bool has_stopped_it = false;

int read(clockid_t clock, timespec* time) noexcept {
  using Read = int(clockid_t, timespec*);
  static std::atomic<Read*> next = nullptr;
  if (next.load(std::memory_order_relaxed) == nullptr) {
    next.store(reinterpret_cast<Read*>(dlsym(RTLD_NEXT, "clock_gettime")), std::memory_order_relaxed);
  }
  const int result = next.load(std::memory_order_relaxed)(clock, time);
  if (result != 0 || clock != CLOCK_MONOTONIC) return result;
  int64_t now = stopped_at.load(std::memory_order_relaxed);
  if (now == 0 || has_stopped_it) {
    now = time->tv_sec * kSecond + time->tv_nsec + skipped.load(std::memory_order_relaxed);
  }
  time->tv_sec = static_cast<time_t>(now / kSecond);
  time->tv_nsec = static_cast<long>(now % kSecond);
  return 0;
}

}  // namespace
}  // namespace support::injected_clock

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  return support::injected_clock::read(clock, time);
}

namespace support {

StoppedClock::StoppedClock() {
  if (dlsym(RTLD_DEFAULT, "clock_gettime") == dlsym(RTLD_NEXT, "clock_gettime")) {
    fail("the libraries do not see this program's clock");
  }
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  injected_clock::has_stopped_it = true;
  injected_clock::stopped_at = now.count();
}

StoppedClock::~StoppedClock() {
  injected_clock::stopped_at = 0;
  injected_clock::has_stopped_it = false;
}

void skip_time(std::chrono::microseconds time) {
  injected_clock::skipped += std::chrono::nanoseconds(time).count();
}

}  // namespace support
