// An adapter's share of the provider's one event thread: descriptors to watch, and timers.
//
// Call everything here with the adapter's lock held, from any thread. Handlers run on the event thread
// with that lock held. So once a Watch or Timer is stopped or destroyed, its handler is not running and
// will not run. A handler may destroy its own Watch or Timer, but must then not touch its captures.
// A handler does a bounded batch of work, does not block, and catches what it can throw.
#pragma once

#include <boost/intrusive/set.hpp>
#include <chrono>
#include <functional>
#include <memory>

#include "dapl/loop/adapter_lock.h"

namespace dapl {

using Clock = std::chrono::steady_clock;

class EventThread;

class Loop {
 public:
  explicit Loop(AdapterLock& lock) : lock_(lock) {}
  ~Loop();  // without the lock held: the last one joins the event thread
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Starts the event thread if need be. Watches and timers may be made earlier, but not started.
  void start();

  AdapterLock& lock() const { return lock_; }
  bool on_event_thread() const noexcept;

 private:
  friend class Timer;
  friend class Watch;
  class Timers;

  AdapterLock& lock_;
  std::shared_ptr<EventThread> thread_;
  std::shared_ptr<Timers> timers_;
};

// Fires once per start. Starting and stopping never allocate or fail. A delay of zero hands work to the
// event thread, behind whatever else is ready.
class Timer
    : public boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Timer(Loop& loop, std::function<void()> handler) : loop_(loop), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void start(Clock::duration delay) noexcept { start_at(Clock::now() + delay); }
  void start_at(Clock::time_point due) noexcept;
  void stop() noexcept { unlink(); }
  bool running() const noexcept { return is_linked(); }

  friend bool operator<(const Timer& a, const Timer& b) { return a.due_ < b.due_; }

 private:
  friend class Loop::Timers;

  Loop& loop_;
  std::function<void()> handler_;
  Clock::time_point due_;
};

// Calls its handler for as long as a descriptor is ready (level-triggered; an error or a hang-up counts
// as ready, and a call may be spurious). It does not own the descriptor: stop it before closing that.
class Watch {
 public:
  enum class Interest { Read = 1, Write = 2, ReadWrite = 3 };

  Watch(Loop& loop, std::function<void()> handler);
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
