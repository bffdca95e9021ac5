#include "dapl/loop/event_thread.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cerrno>
#include <csignal>

#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "dapl/base/process_state.h"

namespace dapl {
namespace {

using Context = std::shared_ptr<boost::asio::io_context>;

struct CurrentThread {
  std::weak_ptr<EventThread> thread;
  void forget_parent() { thread.reset(); }
};

void* run(void* argument) {
  const std::unique_ptr<Context> context(static_cast<Context*>(argument));
  pthread_setname_np(pthread_self(), "dapl-events");
  const auto work = boost::asio::make_work_guard(**context);
  while (!(*context)->stopped()) {
    try {
      (*context)->run();
    } catch (const std::exception& error) {
      log(Log::Error, "event thread: %s", error.what());
    }
  }
  return nullptr;
}

// Asio makes its epoll set for the first timer, and does not check that its own wake-up descriptors got in.
// Without them the thread could not be woken, even to stop.
void make_epoll_set(boost::asio::io_context& context) {
  errno = 0;
  const boost::asio::steady_timer first(context);
  if (errno == ENOSPC) throw system_error("epoll_ctl", ENOSPC);
}

}  // namespace

std::shared_ptr<EventThread> EventThread::acquire() {
  const ProcessState<CurrentThread> current;
  std::shared_ptr<EventThread> thread = current->thread.lock();
  if (!thread) current->thread = thread = std::make_shared<EventThread>();
  return thread;
}

EventThread::EventThread() : context_(std::make_shared<boost::asio::io_context>()) {
  make_epoll_set(*context_);
  // The thread inherits this mask, so no signal can reach it even for a moment.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  auto argument = std::make_unique<Context>(context_);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(&thread_, nullptr, run, argument.get());
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) throw system_error("pthread_create", error);
  [[maybe_unused]] const Context* owned_by_thread = argument.release();
}

EventThread::~EventThread() {
  context_->stop();
  if (is_current()) {
    pthread_detach(thread_);
  } else {
    pthread_join(thread_, nullptr);
  }
}

}  // namespace dapl
