// An adapter's share of the provider's one event thread: descriptors to watch, and timers.
//
// Each Watch and Timer is bound to the control lock or to a lane. Start, stop and destroy it with that lock
// held, from any thread; one that is stopped needs no lock to be destroyed. Its handler runs with that lock
// held: on the event thread, or, if the lock is busy, on the thread that holds it. So once a Watch or Timer
// is stopped, its handler is not running and will not run. A handler may destroy its own Watch or Timer, but
// must then not touch its captures. A handler does a bounded batch of work, and catches what it can throw.
#pragma once

#include <functional>
#include <memory>

#include "dapl/base/clock.h"
#include "dapl/loop/lane.h"

namespace dapl {

class EventThread;

class Loop {
 public:
  Loop() = default;
  ~Loop() = default;  // with no lock held: the last one joins the event thread
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Starts the event thread if need be. Watches and timers may be made earlier, but not started.
  void start();

  // The adapter's control lock.
  const Lane& control() const { return control_; }
  bool on_event_thread() const noexcept;

 private:
  friend class Watch;

  const Lane control_{Lane::Kind::Control};
  std::shared_ptr<EventThread> thread_;
};

// Fires once per start. Starting and stopping never allocate or fail, but take a mutex that all threads
// share, so keep them off the path of each message. A delay of zero hands work to the event thread, behind
// whatever else is ready.
class Timer final : private Alarm {
 public:
  Timer(const Lane& lane, std::function<void()> handler);
  Timer(const Loop& loop, std::function<void()> handler) : Timer(loop.control(), std::move(handler)) {}
  ~Timer() { stop(); }

  void start(Clock::duration delay) noexcept { start_at(Clock::now() + delay); }
  void start_at(Clock::time_point due) noexcept { schedule(due, {}); }
  // Fires until it is stopped, at one wake-up of the event thread each time. Starting it again from a handler
  // that runs on a consumer's thread would take three.
  void repeat(Clock::duration period) noexcept { schedule(Clock::now() + period, period); }
  void stop() noexcept;
  bool running() const noexcept { return running_; }

 private:
  void schedule(Clock::time_point due, Clock::duration period) noexcept;
  Action expire() noexcept override;

  std::function<void()> handler_;
  Task task_;
  Clock::duration period_{};  // changes only while the alarm is not set
  bool running_ = false;
};

// Calls its handler for as long as a descriptor is ready (level-triggered; an error or a hang-up counts
// as ready, and a call may be spurious). It does not own the descriptor: stop it before closing that.
class Watch {
 public:
  enum class Interest { Read = 1, Write = 2, ReadWrite = 3 };

  Watch(Loop& loop, const Lane& lane, std::function<void()> handler);
  Watch(Loop& loop, std::function<void()> handler) : Watch(loop, loop.control(), std::move(handler)) {}
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // Throws if the kernel or the allocator refuses.
  void start(int fd, Interest interest = Interest::Read);
  // While started. Never fails.
  void change(Interest interest) noexcept;
  // Takes the descriptor out of the epoll set, so that its traffic no longer wakes the event thread.
  void stop() noexcept;
  bool running() const noexcept;

 private:
  class State;

  Loop& loop_;
  std::shared_ptr<State> state_;
};

}  // namespace dapl
