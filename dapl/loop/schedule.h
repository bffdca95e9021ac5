// What the event thread is to do, and when. There is one schedule for the provider, behind a leaf mutex, so
// any thread may change it whatever lock it holds. Nothing here allocates or fails.
#pragma once

#include <boost/intrusive/set.hpp>
#include <new>

#include "dapl/base/clock.h"

namespace dapl {

class Lock;

// An entry of the schedule. Time during which the process is stopped or frozen does not count towards it, so
// a job that is resumed finds no deadline passed.
class Alarm : public boost::intrusive::set_base_hook<> {
 public:
  // What the event thread is to do, holding no mutex.
  struct Action {
    void (*run)(void* argument) = nullptr;
    void* argument = nullptr;
    Clock::duration again_after{};  // zero: the alarm leaves the schedule
  };
  // Called on the event thread when the alarm is due, with the schedule's mutex held.
  virtual Action expire() noexcept = 0;

  Clock::time_point due() const { return due_; }
  friend bool operator<(const Alarm& a, const Alarm& b) { return a.due_ < b.due_; }

 protected:
  ~Alarm() = default;

  void set(Clock::time_point due) noexcept;
  void clear() noexcept;
  // Runs the tasks of a lock that expire() has taken, if it has.
  static Action release(Lock* taken) noexcept;

 private:
  friend struct Schedule;
  Clock::time_point due_;
};

// Has the event thread call `Function` after `delay`, holding no lock. Asking again moves that one call.
template <void (*Function)()>
void call_on_event_thread(Clock::duration delay = {}) noexcept {
  struct Call final : Alarm {
    using Alarm::set;
    Action expire() noexcept override {
      return {[](void* /*argument*/) { Function(); }};
    }
  };
  // Never destroyed, since the event thread may run while the process exits.
  alignas(Call) static unsigned char storage[sizeof(Call)];
  static Call* const call = new (storage) Call;
  call->set(Clock::now() + delay);
}

}  // namespace dapl
