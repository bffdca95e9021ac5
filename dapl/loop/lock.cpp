#include "dapl/loop/lock.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <exception>

#include "dapl/base/cancellation.h"
#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "dapl/loop/lane.h"

namespace dapl {
namespace {

// A waiting thread claims the next turn after this long, and is given this long to take it. Without the first
// delay, two busy threads would move the lane's cache lines back and forth for every call.
constexpr std::chrono::microseconds kTurn{1};
// Longer than nearly every hold of a lane, and about what a sleep and a wake-up cost.
constexpr std::chrono::microseconds kLongestSpin{20};

// Bounds what a post or a poll can be made to do for the event thread.
constexpr int kHandlersPerRelease = 4;

void wake_one(std::atomic<uint32_t>* futex) { syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace

// Others set a flag in the word and then look for an owner, so they see this one or it sees their flag.
void Lock::bias_to_this_thread() noexcept {
  auto* const owner = std::ranges::find_if(
      owners_, [](const BiasOwner& each) { return each.thread == 0 || each.is_this_thread(); });
  if (owner == owners_.end() || !may_bias()) return unlock();
  owner->thread = thread_identity();
  note_holder({});
  {
    const std::lock_guard hold(queue_mutex_);
    bias_owner_ = owner;
    bias_ = owner;
  }
  if (word_ != kHeld) give_up_bias();
}

void Lock::give_up_bias() noexcept {
  if (revoke_bias()) unlock();
}

bool Lock::revoke_bias() noexcept {
  if (bias_owner_ == nullptr) return false;
  const std::lock_guard hold(queue_mutex_);
  const BiasOwner* const owner = bias_owner_;
  if (owner == nullptr) return false;
  if (bias_.exchange(&nobody) != &nobody && !owner->is_this_thread()) fence_all_threads();
  if (owner->inside.load(std::memory_order_acquire) != 0) return false;
  bias_owner_ = nullptr;
  note_holder(pthread_self());
  return true;
}

void Lock::wait_and_lock() noexcept {
  const int saved_errno = errno;
  // A thread that has slept cannot know whether others still do.
  for (uint32_t flags = kHeld; !spin_for_lock(flags);) {
    uint32_t word = word_.load(std::memory_order_relaxed);
    const uint32_t asleep = (word & ~kClaimed) | kSleepers;
    if (is_free(word) || !word_.compare_exchange_strong(word, asleep)) continue;
    if (revoke_bias()) break;
    syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, asleep, nullptr);
    flags |= kSleepers;
  }
  note_holder(pthread_self());
  run_deferred();
  errno = saved_errno;
}

bool Lock::spin_for_lock(uint32_t flags) noexcept {
  const Clock::time_point start = Clock::now();
  bool claimed = false;
  for (Clock::duration waited{};; waited = Clock::now() - start) {
    uint32_t word = word_.load(std::memory_order_relaxed);
    if (is_free(word)) {
      const bool our_turn = claimed || (word & kClaimed) == 0 || waited >= kTurn;
      if (our_turn && word_.compare_exchange_strong(word, (word & kTasks) | flags, std::memory_order_acquire))
        return true;
    } else if ((&bias() != &nobody || waited == Clock::duration{}) && revoke_bias()) {
      // The first turn is for an owner whose enter() has failed, and to which a revoker has left the lock.
      word_.fetch_or(flags, std::memory_order_relaxed);
      return true;
    } else if ((word & kClaimed) == 0 && waited >= kTurn) {
      claimed = word_.compare_exchange_strong(word, word | kClaimed, std::memory_order_relaxed);
    }
    if (waited >= kLongestSpin) return false;
    cpu_relax();
  }
}

// kTasks is cleared before the queues are read and set after a task has been added, and the lock is released
// only by an exchange that finds it clear. So no task is left behind unnoticed.
void Lock::run_tasks_and_unlock() noexcept {
  const int saved_errno = errno;
  int handler_budget = kHandlersPerRelease;
  uint32_t word = word_.fetch_or(kHeld, std::memory_order_relaxed) | kHeld;
  bool left_over = false;
  std::atomic<uint32_t>* sleeper = nullptr;
  do {
    while ((word & kTasks) != 0) {
      word_.fetch_and(~kTasks, std::memory_order_acquire);
      note_holder(pthread_self());
      left_over = run_tasks(handler_budget);
      note_holder({});
      word = word_.load(std::memory_order_relaxed);
    }
    sleeper = sleeper_;
  } while (!word_.compare_exchange_weak(word, (word & kClaimed) != 0 ? kClaimed | kOffered : 0,
                                        std::memory_order_release, std::memory_order_relaxed));
  // Only now: an event thread that preempted us sooner would find the lock held, and hand them back.
  if (left_over) revisit_.set(Clock::now());
  if ((word & kSleepers) != 0) wake_one(&word_);
  if ((word & kWake) != 0) wake_one(sleeper);
  if ((word & kYield) != 0) sched_yield();
  errno = saved_errno;
}

// True if handlers are left over.
bool Lock::run_tasks(int& handler_budget) noexcept {
  bool left_over = false;
  const NoCancellation no_cancellation;
  while (Task* const task = next_task(handler_budget > 0, left_over)) {
    if (task->kind_ == Task::Kind::Handler) --handler_budget;
    try {
      task->action_();
    } catch (const std::exception& error) {
      log(Log::Error, "a handler failed: %s", cause_of(error).data());
    }
  }
  return left_over;
}

void Lock::run_deferred() noexcept {
  assert(held());
  int no_handlers = 0;
  if ((word_.load(std::memory_order_acquire) & kTasks) != 0) run_tasks(no_handlers);
}

Task* Lock::next_task(bool handlers_too, bool& left_over) noexcept {
  const std::lock_guard hold(queue_mutex_);
  auto& queue = deferred_.empty() && handlers_too ? handlers_ : deferred_;
  left_over = !handlers_.empty();
  if (queue.empty()) return nullptr;
  Task& task = queue.front();
  queue.pop_front();
  task.queued_.store(false, std::memory_order_relaxed);
  return &task;
}

// An owner looks at the word only if its bias has been revoked.
uint32_t Lock::flag_for_unlock(uint32_t flag) noexcept {
  assert(held());
  revoke_bias();
  return word_.fetch_or(flag, std::memory_order_relaxed);
}

void Lock::wake_after_unlock(std::atomic<uint32_t>& futex) noexcept {
  if ((flag_for_unlock(kWake) & kWake) != 0) wake_one(sleeper_);
  sleeper_ = &futex;
}

Lock* Lock::announce_task(bool take) noexcept {
  const uint32_t if_free = take ? kTasks | kHeld : kTasks | kOffered;
  uint32_t word = word_.load(std::memory_order_relaxed);
  while (!word_.compare_exchange_weak(word, is_free(word) ? (word & kClaimed) | if_free : word | kTasks)) {
  }
  // Only a lane is ever biased, and its tasks always take it.
  if (!is_free(word)) return revoke_bias() ? this : nullptr;
  if (!take) revisit_.set(Clock::now());
  if (take) note_holder(pthread_self());
  return take ? this : nullptr;
}

}  // namespace dapl
