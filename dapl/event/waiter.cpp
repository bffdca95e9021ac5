#include "dapl/event/waiter.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dapl {
namespace {

timespec to_timespec(Clock::duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = std::chrono::nanoseconds(duration - seconds).count()};
}

}  // namespace

Waiter::Waiter(Loop& loop, DAT_TIMEOUT timeout, int cancel_state)
    : lock_(loop.lock()),
      timeout_(timeout),
      cancel_state_(cancel_state),
      on_event_thread_(loop.on_event_thread()) {
  sem_init(&semaphore_, 0, 0);
}

Waiter::~Waiter() { sem_destroy(&semaphore_); }

// An endless wait gets a distant deadline too: only a timed sleep reports a signal whose handler has
// SA_RESTART.
Clock::time_point Waiter::deadline() {
  if (!deadline_) {
    if (timeout_ == DAT_TIMEOUT_INFINITE && on_event_thread_) {
      throw Error(failure(DAT_INVALID_STATE),
                  "a proxy agent runs on the event thread, so it cannot wait without a timeout");
    }
    constexpr std::chrono::years kForever{20};
    const Clock::duration span =
        timeout_ == DAT_TIMEOUT_INFINITE ? Clock::duration(kForever) : std::chrono::microseconds(timeout_);
    deadline_ = Clock::now() + span;
  }
  return *deadline_;
}

// Returns the call's errno, or 0.
template <class Call>
int Waiter::doze(Call call) {
  asleep_ = true;
  int error = 0;
  {
    const Unlocked unlocked(lock_);
    pthread_setcancelstate(cancel_state_, nullptr);
    error = call();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }
  asleep_ = false;
  return error;
}

Waiter::Outcome Waiter::yield() {
  const Clock::time_point until = deadline();
  let_others_in();
  return Clock::now() < until ? Outcome::Woken : Outcome::TimedOut;
}

Waiter::Outcome Waiter::sleep() {
  const timespec until = to_timespec(deadline().time_since_epoch());
  doorbell_.reset();
  const int error =
      doze([&] { return sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &until) == 0 ? 0 : errno; });
  if (error == EINTR) return Outcome::Interrupted;
  return error == ETIMEDOUT ? Outcome::TimedOut : Outcome::Woken;
}

Waiter::Outcome Waiter::sleep(int descriptor, std::shared_ptr<Doorbell> doorbell) {
  const Clock::time_point until = deadline();
  const timespec left = to_timespec(std::max(until - Clock::now(), Clock::duration::zero()));
  doorbell_ = std::move(doorbell);
  std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {doorbell_->descriptor(), POLLIN, 0}}};
  const int error = doze([&] {
    const int ready = ppoll(watched.data(), watched.size(), &left, nullptr);
    return ready > 0 ? 0 : ready == 0 ? ETIMEDOUT : errno;
  });
  if (watched[1].revents != 0) doorbell_->clear();
  if (error == EINTR) return Outcome::Interrupted;
  // A descriptor that stays readable, as on a removed device, must not hold off the deadline.
  if (error == ETIMEDOUT || (left.tv_sec == 0 && left.tv_nsec == 0)) return Outcome::TimedOut;
  return watched[0].revents != 0 ? Outcome::Readable : Outcome::Woken;
}

void Waiter::wake() noexcept {
  if (!std::exchange(asleep_, false)) return;
  if (doorbell_) {
    doorbell_->ring();
  } else {
    sem_post(&semaphore_);
  }
}

void Waiter::abort() noexcept {
  aborted_ = true;
  unlink();
  wake();
}

}  // namespace dapl
