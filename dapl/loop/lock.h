// A mutex with a queue of tasks. Code outside loop/ reaches it through a Lane.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <mutex>

#include "dapl/base/cpu.h"
#include "dapl/base/intrusive_list.h"
#include "dapl/loop/bias.h"
#include "dapl/loop/schedule.h"

namespace dapl {

class Lane;
class Task;

// A thread that must not wait for the lock, such as the event thread, leaves a task in its queue, and the
// holder runs the task before it lets go. So a busy lock neither stalls the event thread nor starves it.
//
// A thread that does wait spins first, and while it spins it may claim the next turn. Others honour a claim
// for a microsecond only, so a lock is never kept for a thread that is not running.
//
// Every 65,536th post or dequeue does not release the lock, but biases it to its thread. To all others it
// then looks held. The owner only notes when it is inside, with plain stores. Whoever else wants the lock, or
// has a task for it, revokes the bias and takes over the hold; if the owner is inside, it releases the lock
// on its way out. Revoking costs a system call, which that count spreads thinly over the calls of any
// program.
//
// Locks are recycled but never freed: whoever holds a stale handle can still take the lock, and then learn
// that the object is gone.
class Lock final : public CacheAligned {
 public:
  bool try_lock() noexcept {
    uint32_t idle = 0;
    if (!word_.compare_exchange_strong(idle, kHeld, std::memory_order_acquire, std::memory_order_relaxed))
      return false;
    note_holder(pthread_self());
    return true;
  }

  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      wait_and_lock();
    }
  }

  void unlock() noexcept {
    assert(held());
    note_holder({});
    if (word_.fetch_sub(kHeld, std::memory_order_release) != kHeld) [[unlikely]] {
      run_tasks_and_unlock();
    }
  }

  // The next four are for posts and dequeues.
  void unlock_or_bias() noexcept { ++calls_ == 0 ? bias_to_this_thread() : unlock(); }

  BiasOwner& bias() const noexcept { return *bias_.load(std::memory_order_acquire); }

  // Takes the lock if `owner`, its bias, is the caller. After a failure, take it with lock().
  //
  // Only its owner biases a lock, so success proves that no other thread has held it since the caller's call
  // began. The owner stores and then loads, with no fence. revoke_bias() does the opposite, with a fence on
  // all threads in between, so at least one of the two sees the other.
  bool enter(BiasOwner& owner) noexcept {
    if (!owner.is_this_thread()) [[unlikely]] {
      return false;
    }
    assert(owner.inside == 0);
    owner.inside.store(1, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (&bias() != &owner) [[unlikely]] {
      owner.inside.store(0, std::memory_order_release);
      return false;
    }
    note_holder(pthread_self());
    return true;
  }

  void leave(BiasOwner& owner) noexcept {
    note_holder({});
    owner.inside.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (&bias() != &owner) [[unlikely]] {
      give_up_bias();
    }
  }

  // For the holder: whether unlock() would run a task, let another thread in, or yield.
  bool wanted() const noexcept { return word_.load(std::memory_order_relaxed) != kHeld; }
  // For assertions: whether this thread holds it. Builds without them do not keep track.
  bool held() const noexcept { return holder_.load(std::memory_order_relaxed) == pthread_self(); }

 private:
  friend class Lane;
  friend class Task;

  // The bits of `word_`. Any of them keeps others out, so a holder that takes away kHeld and finds one left
  // still has the lock. Only kOffered lets a waiting thread take a word that is not 0.
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kTasks = 2;     // the queues may have something
  static constexpr uint32_t kClaimed = 4;   // by a spinning thread
  static constexpr uint32_t kSleepers = 8;  // some thread may be asleep on the word
  static constexpr uint32_t kYield = 16;    // the holder gives up its processor after the lock
  static constexpr uint32_t kWake = 32;     // `sleeper_` is set
  static constexpr uint32_t kOffered = 64;
  static constexpr bool is_free(uint32_t word) { return word == 0 || (word & kOffered) != 0; }

  // Brings the event thread to the tasks of a lock that nobody holds.
  struct Revisit final : Alarm {
    explicit Revisit(Lock& of) : lock(of) {}
    Action expire() noexcept override { return release(lock.announce_task(true)); }
    using Alarm::set;
    Lock& lock;
  };

  void note_holder([[maybe_unused]] pthread_t thread) noexcept {
#ifndef NDEBUG
    holder_.store(thread, std::memory_order_relaxed);
#endif
  }
  [[gnu::cold]] void bias_to_this_thread() noexcept;
  [[gnu::cold]] void give_up_bias() noexcept;
  // True if the lock was biased, and the caller now holds it.
  bool revoke_bias() noexcept;

  [[gnu::cold]] void wait_and_lock() noexcept;
  bool spin_for_lock(uint32_t flags) noexcept;
  [[gnu::cold]] void run_tasks_and_unlock() noexcept;
  bool run_tasks(int& handler_budget) noexcept;
  void run_deferred() noexcept;
  // Sets kYield or kWake, and gives the word as it was.
  uint32_t flag_for_unlock(uint32_t flag) noexcept;
  void wake_after_unlock(std::atomic<uint32_t>& futex) noexcept;
  Task* next_task(bool handlers_too, bool& left_over) noexcept;
  // Tells the holder of a new task. If there is none, the caller either becomes the holder and gets `this`,
  // or leaves the task to the next holder and sends for the event thread.
  Lock* announce_task(bool take) noexcept;

  static inline constinit BiasOwner nobody;  // matches no thread

  std::atomic<uint32_t> word_{0};  // a futex
  uint16_t calls_ = 0;             // guarded by the lock itself
  // These two are written under `queue_mutex_`. `bias_` goes back to nobody when a revocation begins, and
  // `bias_owner_` is cleared when somebody has taken over the hold.
  std::atomic<BiasOwner*> bias_{&nobody};
  std::atomic<BiasOwner*> bias_owner_{nullptr};
  std::array<BiasOwner, 8> owners_;  // given out under the lock; any further thread does without a bias
  std::atomic<pthread_t> holder_{};
  std::atomic<uint32_t>* sleeper_ = nullptr;  // guarded by the lock itself

  std::mutex queue_mutex_;  // guards these three; only the schedule's mutex and a Watch's come before it
  List<Task, Task> deferred_;
  List<Task, Task> handlers_;
  bool control_ = false;

  Revisit revisit_{*this};

  // The Lanes that stand for this lock. Guarded by their adapter's control lock.
  List<Lane, Lane> lanes_;
  size_t lane_count_ = 0;
};

}  // namespace dapl
