#include "dapl/event/waiter.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dapl {
namespace {

// The kernel restarts a sleep that has no deadline after a handler with SA_RESTART, so we would not learn of
// the signal. So every sleep has a deadline, however distant.
constexpr std::chrono::years kDistant{20};

// A cancellation point, which syscall() is not. Cancellation can strike at any instruction here, so this
// frame has nothing to clean up. Returns the errno, or 0.
[[gnu::noinline]] int sleep_on_futex(std::atomic<uint32_t>& asleep, const timespec* deadline) {
  // NOLINTNEXTLINE(concurrency-thread-canceltype-asynchronous,cert-pos47-c): only round the system call
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
  const long result =
      syscall(SYS_futex, &asleep, FUTEX_WAIT_BITSET_PRIVATE, 1, deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, nullptr);
  return result == 0 ? 0 : errno;
}

}  // namespace

Waiter::Waiter(Guard& guard, const Loop& loop, DAT_TIMEOUT timeout, int cancel_state, Signals signals)
    : guard_(guard),
      endless_(timeout == DAT_TIMEOUT_INFINITE),
      deadline_(Clock::now() + (endless_ ? Clock::duration(kDistant) : std::chrono::microseconds(timeout))),
      cancel_state_(cancel_state),
      signals_(signals),
      on_event_thread_(loop.on_event_thread()) {}

// Returns the call's errno, or 0.
template <class Call>
int Waiter::sleep_in(Call call) {
  if (endless_ && on_event_thread_) {
    throw Error(failure(DAT_INVALID_STATE),
                "a proxy agent runs on the event thread, so it cannot wait without a timeout");
  }
  asleep_.store(1, std::memory_order_relaxed);
  int error = 0;
  {
    const Unlocked unlocked(guard_);
    pthread_setcancelstate(cancel_state_, nullptr);
    error = call();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }
  asleep_.store(0, std::memory_order_relaxed);
  return error;
}

// A waiter goes on polling for as long as data moves, so it must be cancellable without ever sleeping.
Waiter::Outcome Waiter::pause(Clock::time_point now) {
  constexpr std::chrono::milliseconds kInterval{1};
  if (next_cancellation_point_ == Clock::time_point()) next_cancellation_point_ = now + kInterval;
  if (now < next_cancellation_point_) {
    guard_.let_others_in();
  } else {
    next_cancellation_point_ = now + kInterval;
    const Unlocked unlocked(guard_);
    pthread_setcancelstate(cancel_state_, nullptr);
    pthread_testcancel();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }
  return now < deadline_ ? Outcome::Woken : Outcome::TimedOut;
}

Waiter::Outcome Waiter::sleep() {
  const timespec until = to_timespec(deadline_.time_since_epoch());
  wake_up_.reset();
  const int error = sleep_in([&] { return sleep_on_futex(asleep_, &until); });
  if (error == EINTR && signals_ == Signals::Interrupt) return Outcome::Interrupted;
  return Clock::now() < deadline_ ? Outcome::Woken : Outcome::TimedOut;
}

Waiter::Outcome Waiter::sleep(int descriptor, std::shared_ptr<EventFd> wake_up) {
  const timespec left = to_timespec(std::max(deadline_ - Clock::now(), Clock::duration::zero()));
  wake_up_ = std::move(wake_up);
  std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {wake_up_->descriptor(), POLLIN, 0}}};
  const int error = sleep_in([&] {
    const int ready = ppoll(watched.data(), watched.size(), &left, nullptr);
    return ready > 0 ? 0 : ready == 0 ? ETIMEDOUT : errno;
  });
  if (watched[1].revents != 0) wake_up_->clear();
  if (error == EINTR) return Outcome::Interrupted;
  // A descriptor that stays readable, as on a removed device, must not hold off the deadline.
  if (error == ETIMEDOUT || (left.tv_sec == 0 && left.tv_nsec == 0)) return Outcome::TimedOut;
  return watched[0].revents != 0 ? Outcome::Readable : Outcome::Woken;
}

void Waiter::wake() noexcept {
  if (asleep_.load(std::memory_order_relaxed) == 0) return;
  asleep_.store(0, std::memory_order_relaxed);
  if (wake_up_) {
    wake_up_->set();
  } else {
    guard_.lane().wake_after_unlock(asleep_);
  }
}

void Waiter::abort() noexcept {
  aborted_ = true;
  unlink();
  wake();
}

}  // namespace dapl
