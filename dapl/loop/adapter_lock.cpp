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

// unlock() looks for contenders before it lets go, so a holder that is preempted between the two can miss
// one. This bounds what that costs.
constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 1'000'000};

}  // namespace

void AdapterLock::lock_contended() noexcept {
  const int saved_errno = errno;
  duties_ += kOneContender;
  {
    const std::lock_guard first_in_line(turnstile_);
    for (int spins = 0; !take_if_released(); ++spins) {
      if (spins < kSpinsBeforeSleep) {
        cpu_relax();
        continue;
      }
      contender_asleep_ = true;
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kHeld, &kLongestSleep);
    }
  }
  // Only now, with the lock held, so that nobody offers it to a contender that has left.
  duties_ -= kOneContender;
  errno = saved_errno;
}

bool AdapterLock::take_if_released() noexcept {
  uint32_t seen = state_.load(std::memory_order_relaxed);
  return seen != kHeld && state_.compare_exchange_strong(seen, kHeld, std::memory_order_acquire);
}

uint32_t AdapterLock::unlock_with_duties(uint32_t result) noexcept {
  settle();
  if (duties_.load(std::memory_order_relaxed) == 0) {
    state_.store(kFree, std::memory_order_release);
    return result;
  }
  state_.store(kOffered, std::memory_order_release);
  if (contender_asleep_.exchange(false)) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  return result;
}

void AdapterLock::run_deferred() noexcept {
  const NoCancellation no_cancellation;
  while (!deferred_.empty()) {
    Deferred& next = deferred_.front();
    deferred_.pop_front();
    next.action_();
  }
  duties_.fetch_and(~kUnsettled, std::memory_order_relaxed);
}

}  // namespace dapl
