// The one lock of an adapter. It guards every object of that adapter, in the core and in the provider.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "dapl/base/intrusive_list.h"

namespace dapl {

inline void cpu_relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class AdapterLock;

// Work that must not run where its need is found, such as ending a connection from inside a device's poll
// loop. It runs on the same thread, just before the lock is released. Destroying it cancels it.
class Deferred : public ListHook<> {
 public:
  // `action` must not throw. It may destroy this object as the last thing it does.
  Deferred(AdapterLock& lock, std::function<void()> action) : lock_(lock), action_(std::move(action)) {}
  void schedule() noexcept;

 private:
  friend class AdapterLock;
  AdapterLock& lock_;
  std::function<void()> action_;
};

// Costs one atomic exchange when uncontended. A thread that finds it taken goes ahead of the holder's
// next attempt, so that a polling consumer cannot starve the event thread.
//
// Locks are recycled but never freed: whoever holds a stale handle or a late handler can still take the
// lock, and then learn that the object is gone.
class alignas(16) AdapterLock {
 public:
  void lock() noexcept {
    if (!lock_if_uncontended()) [[unlikely]] {
      lock_contended();
    }
  }

  bool lock_if_uncontended() noexcept {
    return contenders_.load(std::memory_order_relaxed) == 0 && try_lock();
  }

  void unlock() noexcept { unlock_and_return(0); }

  // For the last act of a function: the rare turns are tail calls, so `result` needs no saving.
  [[gnu::always_inline]] uint32_t unlock_and_return(uint32_t result) noexcept {
    if (unsettled_) [[unlikely]] {
      return settle_and_unlock(result);
    }
    held_.store(0, std::memory_order_release);
    if (contenders_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      return wake_contender(result);
    }
    return result;
  }

  // Runs what has been deferred.
  void settle() noexcept {
    if (unsettled_) [[unlikely]] {
      run_deferred();
    }
  }

 private:
  friend class Deferred;

  bool try_lock() noexcept { return held_.exchange(1, std::memory_order_acquire) == 0; }
  void lock_contended() noexcept;
  uint32_t settle_and_unlock(uint32_t result) noexcept;
  uint32_t wake_contender(uint32_t result) noexcept;
  void run_deferred() noexcept;

  std::atomic<uint32_t> held_{0};  // a futex word
  std::atomic<uint32_t> contenders_{0};
  std::atomic<bool> contender_asleep_{false};
  bool unsettled_ = false;
  List<Deferred> deferred_;
  std::mutex turnstile_;  // lets one contender at a time wait for `held_`
};

using Guard = std::lock_guard<AdapterLock>;

// Releases a held lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(AdapterLock& lock) noexcept : lock_(lock) { lock_.unlock(); }
  ~Unlocked() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  AdapterLock& lock_;
};

inline void Deferred::schedule() noexcept {
  if (!is_linked()) lock_.deferred_.push_back(*this);
  lock_.unsettled_ = true;
}

}  // namespace dapl
