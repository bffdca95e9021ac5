#include "dapl/loop/lane.h"

#include <memory>
#include <vector>

#include "dapl/base/process_state.h"

namespace dapl {
namespace {

struct LockPool {
  std::vector<std::unique_ptr<Lock>> all;
  std::vector<Lock*> spare;  // with room for all, so that giving one back cannot fail

  Lock& take() {
    if (spare.empty()) {
      if (spare.capacity() == all.size()) spare.reserve(2 * all.size() + 1);
      return *all.emplace_back(std::make_unique<Lock>());
    }
    Lock& lock = *spare.back();
    spare.pop_back();
    return lock;
  }

  // A thread that no longer exists may have held any of them.
  void forget_parent() { spare.clear(); }
};

}  // namespace

void Lane::open(Kind kind) {
  Lock& fresh = ProcessState<LockPool>()->take();
  const std::lock_guard hold(fresh.queue_mutex_);
  fresh.control_ = kind == Kind::Control;
  move_to(fresh);
}

void Lane::join(const Lane& other) noexcept { move_to(*other.lock()); }

void Lane::move_to(Lock& target) noexcept {
  assert(!is_linked());
  target.lanes_.push_back(*this);
  ++target.lane_count_;
  lock_.store(&target, std::memory_order_release);
}

void Lane::leave() noexcept {
  if (!is_linked()) return;
  unlink();
  if (--lock()->lane_count_ == 0) ProcessState<LockPool>()->spare.push_back(lock());
}

Lock& Lane::acquire() const noexcept {
  for (;;) {
    Lock* const candidate = lock();
    assert(!candidate->held());
    candidate->lock();
    if (candidate == lock()) [[likely]] {
      return *candidate;
    }
    candidate->unlock();
  }
}

// Has `move` take Lanes from one lock to another, and sends their tasks after them. It holds both locks, so
// nobody is using the objects, and both queue mutexes, so nobody is adding a task.
template <class Move>
void Lane::regroup(Lock& from, Lock& to, Move move) noexcept {
  const std::lock_guard hold_from(from);
  const std::lock_guard hold_to(to);
  const std::scoped_lock hold_queues(from.queue_mutex_, to.queue_mutex_);
  move([&](Lane& lane) {
    lane.unlink();
    --from.lane_count_;
    lane.move_to(to);
  });
  for (const auto queue : {&Lock::deferred_, &Lock::handlers_}) {
    (from.*queue)
        .remove_and_dispose_if([&](const Task& task) { return task.lane_.lock() == &to; },
                               [&](Task* task) { (to.*queue).push_back(*task); });
  }
  to.word_.fetch_or(Lock::kTasks, std::memory_order_relaxed);
}

void Lane::merge(const Lane& other) const noexcept {
  Lock* smaller = lock();
  Lock* larger = other.lock();
  if (smaller == larger) return;
  if (smaller->lane_count_ > larger->lane_count_) std::swap(smaller, larger);
  regroup(*smaller, *larger, [smaller](auto move) {
    while (!smaller->lanes_.empty()) move(smaller->lanes_.front());
  });
  ProcessState<LockPool>()->spare.push_back(smaller);
}

void Lane::separate() {
  if (lock()->lane_count_ == 1) return;
  const Lane fresh(Kind::Transfer);
  regroup(*lock(), *fresh.lock(), [this](auto move) { move(*this); });
}

Lock* Task::enqueue() noexcept {
  for (;;) {
    Lock& lock = *lane_.lock();
    std::unique_lock hold(lock.queue_mutex_);
    if (&lock != lane_.lock()) continue;
    if (queued_.exchange(true, std::memory_order_relaxed)) return nullptr;
    (kind_ == Kind::Deferred ? lock.deferred_ : lock.handlers_).push_back(*this);
    const bool take = kind_ == Kind::Handler || !lock.control_;
    hold.unlock();
    return lock.announce_task(take);
  }
}

void Task::cancel() noexcept {
  if (!queued_.load(std::memory_order_relaxed)) return;
  assert(lane_.held());
  const std::lock_guard hold(lane_.lock()->queue_mutex_);
  unlink();
  queued_.store(false, std::memory_order_relaxed);
}

}  // namespace dapl
