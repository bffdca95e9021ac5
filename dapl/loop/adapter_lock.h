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

// Costs one atomic operation when uncontended. The holder hands it to a thread that has found it taken, so
// that a polling consumer cannot starve the event thread.
//
// Locks are recycled but never freed: whoever holds a stale handle or a late handler can still take the
// lock, and then learn that the object is gone.
class alignas(16) AdapterLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }

  bool try_lock() noexcept { return (state_.fetch_or(kHeld, std::memory_order_acquire) & kHeld) == 0; }

  void unlock() noexcept { unlock_and_return(0); }

  // For the last act of a function: the rare turn is a tail call, so `result` needs no saving.
  [[gnu::always_inline]] uint32_t unlock_and_return(uint32_t result) noexcept {
    if (duties_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      return unlock_with_duties(result);
    }
    state_.store(kFree, std::memory_order_release);
    return result;
  }

  // Runs what has been deferred.
  void settle() noexcept {
    if ((duties_.load(std::memory_order_relaxed) & kUnsettled) != 0) [[unlikely]] {
      run_deferred();
    }
  }

 private:
  friend class Deferred;

  // Of `state_`. An offered lock looks held to all but the contender that is first in line.
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kOffered = kHeld | 2;
  // Of `duties_`: a flag, and above it a count.
  static constexpr uint32_t kUnsettled = 1;
  static constexpr uint32_t kOneContender = 2;

  void lock_contended() noexcept;
  bool take_if_released() noexcept;
  [[gnu::cold]] uint32_t unlock_with_duties(uint32_t result) noexcept;
  void run_deferred() noexcept;

  std::atomic<uint32_t> state_{kFree};  // a futex word
  std::atomic<uint32_t> duties_{0};     // what the holder must see to before it lets go
  std::atomic<bool> contender_asleep_{false};
  List<Deferred> deferred_;
  std::mutex turnstile_;  // lets one contender at a time wait for `state_`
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
  if (is_linked()) return;
  lock_.deferred_.push_back(*this);
  lock_.duties_.fetch_or(AdapterLock::kUnsettled, std::memory_order_relaxed);
}

}  // namespace dapl
