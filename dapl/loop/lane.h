// The locks of an adapter.
//
// The control lock serialises all that is rare: creating and freeing objects, connecting, and the handlers of
// connection managers. It may be held across a slow call to the device, so no post, poll or wait needs it.
//
// A lane is a group of objects that transfers touch together: an endpoint, its request and receive EVDs, its
// SRQ, and their CNOs. Each lane has one lock, which is all that a post, poll or wait takes. Hold it briefly,
// and never across a firmware command.
//
// The order of the locks:
//  - Whoever holds the control lock may wait for a lane: a consumer's call, a handler or a Deferred.
//  - The holder of a lane waits for no other lock but a leaf mutex. It reaches state under the control lock,
//    or in another lane, by scheduling a Deferred that is bound to that lock.
#pragma once

#include <functional>

#include "dapl/loop/lock.h"

namespace dapl {

// Stands for the lock that guards an object. When two lanes are merged, their Lanes come to stand for one
// lock, so keep a reference to a Lane or a copy of it, never to its Lock. Make, copy, destroy, merge and
// separate Lanes with the control lock held.
class Lane : public ListHook<Lane> {
 public:
  enum class Kind { Control, Transfer };

  Lane() = default;  // stands for no lock yet
  explicit Lane(Kind kind) { open(kind); }
  // NOLINTNEXTLINE(bugprone-copy-constructor-init): a copy has a list position of its own.
  Lane(const Lane& other) noexcept : ListHook<Lane>() { join(other); }
  Lane& operator=(const Lane&) = delete;
  ~Lane() { leave(); }

  void open(Kind kind);
  void join(const Lane& other) noexcept;
  // lock() goes on giving the lock that it had, which may then serve others.
  void leave() noexcept;

  // These two wait for the lanes, so hold none.
  void merge(const Lane& other) const noexcept;
  // Takes a lock of its own, unless it has one.
  void separate();

  // It can change unless it, or the control lock, is held.
  Lock* lock() const noexcept { return lock_.load(std::memory_order_acquire); }
  Lock& acquire() const noexcept;
  bool held() const noexcept { return lock()->held(); }  // for assertions

  // For the holder: call sched_yield() once the lock has been released.
  void yield_after_unlock() const noexcept { lock()->flag_for_unlock(Lock::kYield); }

  // For the holder: wakes a thread that sleeps on a futex, but not so soon that it finds the lock held. The
  // word may be gone by then.
  void wake_after_unlock(std::atomic<uint32_t>& futex) const noexcept { lock()->wake_after_unlock(futex); }

 private:
  void move_to(Lock& lock) noexcept;
  template <class Move>
  static void regroup(Lock& from, Lock& to, Move move) noexcept;

  std::atomic<Lock*> lock_{nullptr};
};

// Holds a lane's lock for a scope.
class Guard {
 public:
  explicit Guard(const Lane& lane) noexcept : lane_(lane), lock_(&lane.acquire()) {}
  ~Guard() { lock_->unlock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  const Lane& lane() const { return lane_; }
  // False if the Lane has been given to another object, which can happen to the holder of a stale handle.
  bool is_current() const noexcept { return lock_ == lane_.lock(); }

  // Releases the lock for a moment, if anything is waiting for that.
  void let_others_in() noexcept {
    if (lock_->wanted()) {
      lock_->unlock();
      lock_ = &lane_.acquire();
    }
  }

 private:
  friend class Unlocked;
  const Lane& lane_;
  Lock* lock_;
};

// Releases a held lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(Guard& guard) noexcept : lane_(guard.lane_), holder_(&guard) { guard.lock_->unlock(); }
  // For the control lock, which is never merged.
  explicit Unlocked(const Lane& control) noexcept : lane_(control) { control.lock()->unlock(); }
  ~Unlocked() {
    Lock& lock = lane_.acquire();
    if (holder_ != nullptr) holder_->lock_ = &lock;
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  const Lane& lane_;
  Guard* holder_ = nullptr;
};

// A function that runs under a lane's lock, on whichever thread holds that. It runs with cancellation off,
// and may destroy its Task as the last thing it does.
class Task : public ListHook<Task> {
 public:
  // A release runs every Deferred, but only a few Handlers: the event thread comes back for the rest.
  enum class Kind { Deferred, Handler };

  Task(const Lane& lane, Kind kind, std::function<void()> action)
      : lane_(lane), kind_(kind), action_(std::move(action)) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { cancel(); }

  const Lane& lane() const { return lane_; }
  // Never waits. If it has taken the lock it returns that, and the caller runs the task by releasing it.
  [[nodiscard]] Lock* enqueue() noexcept;
  // With the lock held, unless the task cannot be queued or running.
  void cancel() noexcept;

 private:
  friend class Lane;
  friend class Lock;

  const Lane& lane_;
  const Kind kind_;
  std::atomic<bool> queued_{false};  // written under the lock's queue mutex
  std::function<void()> action_;
};

// Work that cannot be done where its need is found: inside a device's poll loop, or under another lock.
//
// If some thread holds the lock, this one included, it runs the work before it lets go. Otherwise work for a
// lane is done at once, and work for the control lock is left to the event thread or the next control call,
// because it may be slow.
class Deferred : private Task {
 public:
  Deferred(const Lane& lane, std::function<void()> action) : Task(lane, Kind::Deferred, std::move(action)) {}

  // From any thread, under any lock. The owner sees to it that nobody does this while it is destroyed.
  void schedule() noexcept {
    if (Lock* const taken = enqueue()) taken->unlock();
  }
  using Task::cancel;
};

}  // namespace dapl
