#include "dapl/loop/loop.h"

#include "dapl/loop/event_thread.h"

#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <optional>

#include "dapl/base/cancellation.h"
#include "dapl/base/error.h"

namespace dapl {

namespace asio = boost::asio;

void Loop::start() {
  try {
    thread_ = EventThread::acquire();
  } catch (const boost::system::system_error& error) {
    throw system_error("starting the event thread", error.code().value());
  }
}

bool Loop::on_event_thread() const noexcept { return thread_ && thread_->is_current(); }

Timer::Timer(const Lane& lane, std::function<void()> handler)
    : handler_(std::move(handler)), task_(lane, Task::Kind::Handler, [this] {
        running_ = period_ != Clock::duration{};
        handler_();
      }) {}

void Timer::schedule(Clock::time_point due, Clock::duration period) noexcept {
  assert(task_.lane().held());
  stop();
  running_ = true;
  period_ = period;
  set(due);
}

Alarm::Action Timer::expire() noexcept {
  const Clock::duration period = period_;  // once the task is queued, its handler may change that
  Action action = release(task_.enqueue());
  action.again_after = period;
  return action;
}

void Timer::stop() noexcept {
  if (!running_) return;
  assert(task_.lane().held());
  running_ = false;
  clear();
  task_.cancel();
}

// Outlives its Watch until Asio has returned the waits that name it. Those return on the event thread, which
// does not hold the Watch's lock, so this has a mutex of its own.
class Watch::State : public std::enable_shared_from_this<State> {
 public:
  State(const Lane& lane, std::function<void()> handler)
      : handler_(std::move(handler)), task_(lane, Task::Kind::Handler, [this] { call_handler(); }) {}

  void start(asio::io_context& context, int fd) {
    assert(task_.lane().held());
    const std::lock_guard hold(mutex_);
    if (!descriptor_) descriptor_.emplace(context);
    boost::system::error_code error;
    descriptor_->assign(fd, error);
    if (error) throw system_error("epoll_ctl", error.value());
  }

  void change(Interest interest) {
    const std::lock_guard hold(mutex_);
    read_.wanted = interest != Interest::Write;
    write_.wanted = interest != Interest::Read;
    wait(read_);
    wait(write_);
  }

  void stop() {
    assert(task_.lane().held());
    const std::lock_guard hold(mutex_);
    task_.cancel();
    for (Direction* direction : {&read_, &write_}) {
      direction->wanted = false;
      const bool with_asio = direction->phase == Phase::Waiting || direction->phase == Phase::Stale;
      direction->phase = with_asio ? Phase::Stale : Phase::Idle;
    }
    descriptor_->release();
  }

  // Only the holder of the Watch's lock changes this.
  bool running() const { return descriptor_ && descriptor_->is_open(); }

 private:
  enum class Phase {
    Idle,
    Waiting,
    Stale,  // Asio has yet to return a wait that began before the last stop
    Ready,  // the handler is queued or running
  };

  struct Direction {
    asio::posix::descriptor_base::wait_type type;
    bool wanted = false;
    Phase phase = Phase::Idle;
    WaitStorage storage{};
  };

  void wait(Direction& direction) {
    if (!direction.wanted || direction.phase != Phase::Idle) return;
    direction.phase = Phase::Waiting;
    descriptor_->async_wait(direction.type, direction.storage.hold([self = shared_from_this(), &direction] {
      if (Lock* const taken = self->ready(direction)) run_ready_handlers(*taken);
    }));
  }

  Lock* ready(Direction& direction) {
    const std::lock_guard hold(mutex_);
    if (direction.wanted && direction.phase == Phase::Waiting) {
      direction.phase = Phase::Ready;
      return task_.enqueue();
    }
    direction.phase = Phase::Idle;
    wait(direction);
    return nullptr;
  }

  void call_handler() {
    // Also if the handler throws, or destroys the Watch.
    const auto wait_afterwards = [keep = shared_from_this()](State* state) { state->wait_again(); };
    const std::unique_ptr<State, decltype(wait_afterwards)> afterwards(this, wait_afterwards);
    handler_();
  }

  // Asio asks epoll afresh for each wait, which makes the watch level-triggered and puts this descriptor
  // behind the others that are ready.
  void wait_again() {
    const std::lock_guard hold(mutex_);
    for (Direction* direction : {&read_, &write_}) {
      if (direction->phase == Phase::Ready) direction->phase = Phase::Idle;
      wait(*direction);
    }
  }

  std::function<void()> handler_;
  Task task_;
  std::mutex mutex_;  // guards all below
  std::optional<asio::posix::basic_stream_descriptor<asio::io_context::executor_type>> descriptor_;
  Direction read_{asio::posix::descriptor_base::wait_read};
  Direction write_{asio::posix::descriptor_base::wait_write};
};

Watch::Watch(Loop& loop, const Lane& lane, std::function<void()> handler)
    : loop_(loop), state_(std::make_shared<State>(lane, std::move(handler))) {}

Watch::~Watch() { stop(); }

void Watch::start(int fd, Interest interest) {
  const NoCancellation no_cancellation;
  stop();
  state_->start(loop_.thread_->context(), fd);
  state_->change(interest);
}

void Watch::change(Interest interest) noexcept {
  const NoCancellation no_cancellation;
  if (running()) state_->change(interest);
}

void Watch::stop() noexcept {
  if (!running()) return;
  const NoCancellation no_cancellation;
  state_->stop();
}

bool Watch::running() const noexcept { return state_->running(); }

}  // namespace dapl
