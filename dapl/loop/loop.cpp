#include "dapl/loop/loop.h"

#include "dapl/loop/event_thread.h"

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <exception>
#include <optional>

#include "dapl/base/cancellation.h"
#include "dapl/base/error.h"

namespace dapl {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;

// All of an adapter's timers behind one Asio timer, which is always waiting. To move it forward, any thread
// cancels that wait, and the event thread sets it again; so starting a timer cannot fail.
// Guarded by the adapter's lock.
class Loop::Timers : public std::enable_shared_from_this<Timers> {
 public:
  Timers(asio::io_context& context, AdapterLock& lock) : lock_(lock), alarm_(context) {}

  void add(Timer& timer) {
    pending_.insert(timer);
    if (timer.due_ < alarm_due_) interrupt();
  }

  void close() {
    closed_ = true;
    interrupt();
  }

  void wait() {
    alarm_due_ = pending_.empty() ? Clock::time_point::max() : pending_.begin()->due_;
    alarm_.expires_at(alarm_due_);
    alarm_.async_wait(storage_.hold([self = shared_from_this()] { self->fire(); }));
  }

 private:
  static constexpr int kBatch = 64;

  void interrupt() {
    const NoCancellation no_cancellation;
    alarm_due_ = Clock::time_point::min();
    try {
      alarm_.cancel();
    } catch (const std::exception&) {
      std::terminate();  // Cancelling cannot fail, but current Asio has only the form that may throw.
    }
  }

  void fire() {
    const Guard guard(lock_);
    alarm_due_ = Clock::time_point::min();
    const Clock::time_point now = Clock::now();
    try {
      for (int i = 0; i < kBatch && !pending_.empty() && pending_.begin()->due_ <= now; ++i) {
        Timer& timer = *pending_.begin();
        timer.stop();
        timer.handler_();
        lock_.settle();
      }
    } catch (const std::exception&) {
      if (!closed_) wait();
      throw;
    }
    if (!closed_) wait();
  }

  AdapterLock& lock_;
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> pending_;
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> alarm_;
  Clock::time_point alarm_due_;  // the minimum while the event thread is about to look anyway
  OperationStorage storage_;
  bool closed_ = false;
};

void Loop::start() {
  try {
    thread_ = EventThread::acquire();
    timers_ = std::make_shared<Timers>(thread_->context(), lock_);
    timers_->wait();
  } catch (const boost::system::system_error& error) {
    throw system_error("starting the event thread", error.code().value());
  }
}

Loop::~Loop() {
  const Guard guard(lock_);
  if (timers_) timers_->close();
  timers_.reset();
}

bool Loop::on_event_thread() const noexcept { return thread_ && thread_->is_current(); }

void Timer::start_at(Clock::time_point due) noexcept {
  stop();
  due_ = due;
  loop_.timers_->add(*this);
}

// Outlives its Watch until Asio has returned the waits that name it. Guarded by the adapter's lock.
class Watch::State : public std::enable_shared_from_this<State> {
 public:
  State(AdapterLock& lock, std::function<void()> handler) : lock_(lock), handler_(std::move(handler)) {}

  void start(asio::io_context& context, int fd) {
    if (!descriptor_) descriptor_.emplace(context);
    boost::system::error_code error;
    descriptor_->assign(fd, error);
    if (error) throw system_error("epoll_ctl", error.value());
  }

  void change(Interest interest) {
    read_.wanted = interest != Interest::Write;
    write_.wanted = interest != Interest::Read;
    wait(read_);
    wait(write_);
  }

  void stop() {
    read_.wanted = write_.wanted = false;
    read_.stale = write_.stale = true;
    if (running()) descriptor_->release();
  }

  bool running() const { return descriptor_ && descriptor_->is_open(); }

 private:
  struct Direction {
    asio::posix::descriptor_base::wait_type type;
    bool wanted = false;
    bool waiting = false;
    bool stale = false;  // the wait began before the last stop
    OperationStorage storage{};
  };

  void wait(Direction& direction) {
    if (!direction.wanted || direction.waiting) return;
    direction.waiting = true;
    direction.stale = false;
    descriptor_->async_wait(direction.type, direction.storage.hold([self = shared_from_this(), &direction] {
      self->ready(direction);
    }));
  }

  void ready(Direction& direction) {
    const Guard guard(lock_);
    try {
      if (direction.wanted && !direction.stale) handler_();
    } catch (const std::exception&) {
      wait_again(direction);
      throw;
    }
    wait_again(direction);
  }

  // Asio asks epoll afresh for each wait, which makes the watch level-triggered and puts this descriptor
  // behind the others that are ready.
  void wait_again(Direction& direction) {
    lock_.settle();
    direction.waiting = false;
    wait(direction);
  }

  AdapterLock& lock_;
  std::function<void()> handler_;
  std::optional<asio::posix::basic_stream_descriptor<Executor>> descriptor_;
  Direction read_{asio::posix::descriptor_base::wait_read};
  Direction write_{asio::posix::descriptor_base::wait_write};
};

Watch::Watch(Loop& loop, std::function<void()> handler)
    : loop_(loop), state_(std::make_shared<State>(loop.lock(), std::move(handler))) {}

Watch::~Watch() { stop(); }

void Watch::start(int fd, Interest interest) {
  const NoCancellation no_cancellation;
  state_->stop();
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
