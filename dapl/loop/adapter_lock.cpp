#include "dapl/loop/adapter_lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "dapl/base/cancellation.h"

namespace dapl {
namespace {

// About a microsecond: longer than a post or a poll holds the lock, and what a sleep would cost.
constexpr int kSpinsBeforeSleep = 32;

// unlock() saves a fence between its store and its look for contenders, so in principle it can miss one
// that is just falling asleep. This bounds what that costs.
constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 2'000'000};

}  // namespace

void AdapterLock::lock_contended() noexcept {
  const int saved_errno = errno;
  ++contenders_;
  {
    const std::lock_guard first_in_line(turnstile_);
    for (int spins = 0; held_.load(std::memory_order_relaxed) != 0 || !try_lock(); ++spins) {
      if (spins < kSpinsBeforeSleep) {
        cpu_relax();
        continue;
      }
      contender_asleep_ = true;
      syscall(SYS_futex, &held_, FUTEX_WAIT_PRIVATE, 1, &kLongestSleep);
    }
  }
  --contenders_;
  errno = saved_errno;
}

uint32_t AdapterLock::settle_and_unlock(uint32_t result) noexcept {
  run_deferred();
  return unlock_and_return(result);
}

uint32_t AdapterLock::wake_contender(uint32_t result) noexcept {
  if (contender_asleep_.exchange(false)) syscall(SYS_futex, &held_, FUTEX_WAKE_PRIVATE, 1);
  return result;
}

void AdapterLock::run_deferred() noexcept {
  const NoCancellation no_cancellation;
  while (!deferred_.empty()) {
    Deferred& next = deferred_.front();
    deferred_.pop_front();
    next.action_();
  }
  unsettled_ = false;
}

}  // namespace dapl
