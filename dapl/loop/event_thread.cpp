// The event thread, and the schedule that it keeps.
#include "dapl/loop/event_thread.h"

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <cerrno>

#include "dapl/base/cancellation.h"
#include "dapl/base/descriptor.h"
#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "dapl/base/process_state.h"
#include "dapl/loop/lock.h"
#include "dapl/loop/thread_start.h"

namespace dapl {

struct Schedule {
  boost::intrusive::multiset<Alarm, boost::intrusive::constant_time_size<false>> alarms;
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

  // Their order stays.
  void postpone_all(Clock::duration delay) {
    for (Alarm& alarm : alarms) alarm.due_ += delay;
  }

  void forget_parent() {
    alarms.clear();
    new (this) Schedule;
  }
};

// The whole schedule behind one Asio timer, which is always waiting. To move it forward, any thread cancels
// that wait, and the event thread sets it again; so setting an alarm cannot fail. Guarded by the schedule's
// mutex.
class AlarmClock : public std::enable_shared_from_this<AlarmClock> {
 public:
  explicit AlarmClock(boost::asio::io_context& context) : timer_(context) {}

  void wait(const Schedule& schedule) {
    const Clock::time_point now = Clock::now();
    due_ = schedule.alarms.empty() ? Clock::time_point::max()
                                   : std::min(schedule.alarms.begin()->due(), now + kLongestSleep);
    expected_ = std::max(due_, now);
    timer_.expires_at(due_);
    timer_.async_wait(storage_.hold([self = shared_from_this()] { self->ring(); }));
  }

  // Call this before the schedule is read or added to. Lateness is a suspension only if the thread was
  // asleep: a handler or a proxy agent may take long too.
  void allow_for_suspension(Schedule& schedule, Clock::time_point now) noexcept {
    if (in_handler_ || expected_ >= now - kSuspension) return;
    schedule.postpone_all(now - std::exchange(expected_, now));
  }

  void begin_handler(Schedule& schedule) noexcept {
    allow_for_suspension(schedule, Clock::now());
    in_handler_ = true;
  }

  void end_handler() noexcept {
    in_handler_ = false;
    expected_ = std::max(expected_, Clock::now());
  }

  void advance_to(Clock::time_point due) noexcept {
    if (due >= due_) return;
    const NoCancellation no_cancellation;
    due_ = Clock::time_point::min();
    expected_ = Clock::now();
    try {
      timer_.cancel();
    } catch (const std::exception&) {
      std::terminate();  // Cancelling cannot fail, but current Asio has only the form that may throw.
    }
  }

 private:
  static constexpr int kBatch = 64;
  // Nothing tells a process that it has been suspended, but it then wakes far too late. To know for how long,
  // it never sleeps much longer than this while an alarm is set.
  static constexpr std::chrono::seconds kLongestSleep{2};
  static constexpr std::chrono::seconds kSuspension{1};

  void ring() {
    ProcessState<Schedule> schedule;
    due_ = Clock::time_point::min();
    begin_handler(*schedule);
    const Clock::time_point now = Clock::now();
    for (int i = 0; i < kBatch && !schedule->alarms.empty() && schedule->alarms.begin()->due() <= now; ++i) {
      Alarm& alarm = *schedule->alarms.begin();
      schedule->remove(alarm);
      const Alarm::Action action = alarm.expire();
      if (action.again_after != Clock::duration{}) schedule->add(alarm, now + action.again_after);
      if (action.run != nullptr) schedule.unlocked([&] { action.run(action.argument); });
    }
    end_handler();
    wait(*schedule);
  }

  boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>,
                                    boost::asio::io_context::executor_type>
      timer_;
  Clock::time_point due_;       // the minimum while the event thread is about to look anyway
  Clock::time_point expected_;  // when it should next wake
  bool in_handler_ = false;
  WaitStorage storage_;
};

void Alarm::set(Clock::time_point due) noexcept {
  const ProcessState<Schedule> schedule;
  if (schedule->clock != nullptr) schedule->clock->allow_for_suspension(*schedule, Clock::now());
  schedule->add(*this, due);
  if (schedule->clock != nullptr) schedule->clock->advance_to(due);
}

void Alarm::clear() noexcept { ProcessState<Schedule>()->remove(*this); }

Alarm::Action Alarm::release(Lock* taken) noexcept {
  if (taken == nullptr) return {};
  return {[](void* lock) { static_cast<Lock*>(lock)->unlock(); }, taken};
}

void run_ready_handlers(Lock& taken) noexcept {
  if (const ProcessState<Schedule> schedule; schedule->clock != nullptr)
    schedule->clock->begin_handler(*schedule);
  taken.unlock();
  if (const ProcessState<Schedule> schedule; schedule->clock != nullptr) schedule->clock->end_handler();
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
      log(Log::Error, "event thread: %s", cause_of(error).data());
    }
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<EventThread> EventThread::acquire() {
  // It also takes the descriptors' mutex first, so that a fork takes the two in the order that this does.
  const StandardNumbersTaken no_standard_numbers;
  const ProcessState<Schedule> schedule;
  std::shared_ptr<EventThread> thread = schedule->thread.lock();
  if (!thread) schedule->thread = thread = std::make_shared<EventThread>(*schedule);
  return thread;
}

EventThread::EventThread(Schedule& schedule) : context_(std::make_shared<boost::asio::io_context>()) {
  // The first timer makes Asio's reactor, which does not check that its own wake-up descriptors got into its
  // epoll set. Without them the thread could not be woken, even to stop.
  errno = 0;
  const auto clock = std::make_shared<AlarmClock>(*context_);
  if (errno == ENOSPC) throw system_error("epoll_ctl", ENOSPC);
  clock->wait(schedule);
  enable_biasing();
  auto argument = std::make_unique<Context>(context_);
  thread_ = start_thread(run, argument.get());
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
