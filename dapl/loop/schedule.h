// What the event thread is to do, and when. There is one schedule for the provider, behind a leaf mutex, so
// any thread may change it whatever lock it holds. Nothing here allocates or fails.
#pragma once

#include <boost/intrusive/set.hpp>

#include "dapl/base/clock.h"

namespace dapl {

class Lock;

// An entry of the schedule.
class Alarm : public boost::intrusive::set_base_hook<> {
 public:
  // Called once for each set(), on the event thread, with the schedule's mutex held. If it takes a lock it
  // returns that, and the event thread runs the lock's tasks by releasing it.
  virtual Lock* expire() noexcept = 0;

  Clock::time_point due() const { return due_; }
  friend bool operator<(const Alarm& a, const Alarm& b) { return a.due_ < b.due_; }

 protected:
  ~Alarm() = default;

  void set(Clock::time_point due) noexcept;
  void clear() noexcept;

 private:
  friend struct Schedule;
  Clock::time_point due_;
};

// Has the event thread call `function` soon, holding no lock. There is room for one function.
void call_on_event_thread(void (*function)()) noexcept;

}  // namespace dapl
