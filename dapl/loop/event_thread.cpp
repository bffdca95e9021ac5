// The event thread, and the schedule that it keeps.
#include "dapl/loop/event_thread.h"

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <cerrno>
#include <csignal>

#include "dapl/base/cancellation.h"
#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "dapl/base/process_state.h"
#include "dapl/loop/lock.h"

namespace dapl {

struct Schedule {
  boost::intrusive::multiset<Alarm, boost::intrusive::constant_time_size<false>> alarms;
  void (*call)() = nullptr;
  std::weak_ptr<EventThread> thread;
  AlarmClock* clock = nullptr;  // that thread's

  void remove(Alarm& alarm) {
    if (alarm.is_linked()) alarms.erase(alarms.iterator_to(alarm));
  }
  void add(Alarm& alarm, Clock::time_point due) {
    remove(alarm);
    alarm.due_ = due;
    alarms.insert(alarm);
  }
  Clock::time_point next_due() const {
    if (call != nullptr) return {};
    return alarms.empty() ? Clock::time_point::max() : alarms.begin()->due();
  }

  void forget_parent() { new (this) Schedule; }
};

// The whole schedule behind one Asio timer, which is always waiting. To move it forward, any thread cancels
// that wait, and the event thread sets it again; so setting an alarm cannot fail. Guarded by the schedule's
// mutex.
class AlarmClock : public std::enable_shared_from_this<AlarmClock> {
 public:
  explicit AlarmClock(boost::asio::io_context& context) : timer_(context) {}

  void wait(const Schedule& schedule) {
    due_ = schedule.next_due();
    timer_.expires_at(due_);
    timer_.async_wait(storage_.hold([self = shared_from_this()] { self->ring(); }));
  }

  void advance_to(Clock::time_point due) noexcept {
    if (due >= due_) return;
    const NoCancellation no_cancellation;
    due_ = Clock::time_point::min();
    try {
      timer_.cancel();
    } catch (const std::exception&) {
      std::terminate();  // Cancelling cannot fail, but current Asio has only the form that may throw.
    }
  }

 private:
  static constexpr int kBatch = 64;

  void ring() {
    ProcessState<Schedule> schedule;
    due_ = Clock::time_point::min();
    const Clock::time_point now = Clock::now();
    for (int i = 0; i < kBatch && !schedule->alarms.empty() && schedule->alarms.begin()->due() <= now; ++i) {
      Alarm& alarm = *schedule->alarms.begin();
      schedule->remove(alarm);
      if (Lock* const taken = alarm.expire()) schedule.unlocked([taken] { taken->unlock(); });
    }
    if (const auto call = std::exchange(schedule->call, nullptr)) schedule.unlocked(call);
    wait(*schedule);
  }

  boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>,
                                    boost::asio::io_context::executor_type>
      timer_;
  Clock::time_point due_;  // the minimum while the event thread is about to look anyway
  WaitStorage storage_;
};

void Alarm::set(Clock::time_point due) noexcept {
  const ProcessState<Schedule> schedule;
  schedule->add(*this, due);
  if (schedule->clock != nullptr) schedule->clock->advance_to(due);
}

void Alarm::clear() noexcept { ProcessState<Schedule>()->remove(*this); }

void call_on_event_thread(void (*function)()) noexcept {
  const ProcessState<Schedule> schedule;
  schedule->call = function;
  if (schedule->clock != nullptr) schedule->clock->advance_to({});
}

namespace {

using Context = std::shared_ptr<boost::asio::io_context>;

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
std::shared_ptr<AlarmClock> make_alarm_clock(boost::asio::io_context& context) {
  errno = 0;
  auto clock = std::make_shared<AlarmClock>(context);
  if (errno == ENOSPC) throw system_error("epoll_ctl", ENOSPC);
  return clock;
}

}  // namespace

std::shared_ptr<EventThread> EventThread::acquire() {
  const ProcessState<Schedule> schedule;
  std::shared_ptr<EventThread> thread = schedule->thread.lock();
  if (!thread) schedule->thread = thread = std::make_shared<EventThread>(*schedule);
  return thread;
}

EventThread::EventThread(Schedule& schedule) : context_(std::make_shared<boost::asio::io_context>()) {
  const std::shared_ptr<AlarmClock> clock = make_alarm_clock(*context_);
  clock->wait(schedule);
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
  alarm_clock_ = clock;
  schedule.clock = clock.get();
}

EventThread::~EventThread() {
  {
    // The next thread may have started already.
    const ProcessState<Schedule> schedule;
    if (schedule->clock == alarm_clock_.lock().get()) schedule->clock = nullptr;
  }
  context_->stop();
  if (is_current()) {
    pthread_detach(thread_);
  } else {
    pthread_join(thread_, nullptr);
  }
}

}  // namespace dapl
