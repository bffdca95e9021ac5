#pragma once

#include <atomic>
#include <memory>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "dapl/object/handle.h"

namespace dapl {

// A consumer thread inside dat_evd_wait or dat_cno_wait. It lives on that thread's stack, so that what it
// waits for can be freed under it. Guarded by the lane of that EVD or CNO.
class Waiter : public ListHook<> {
 public:
  enum class Outcome { Woken, Readable, TimedOut, Interrupted };
  // Whether a handled signal ends a sleep.
  enum class Signals { Interrupt, Ignored };

  // `cancel_state` is the thread's own, which holds only while it sleeps.
  Waiter(Guard& guard, const Loop& loop, DAT_TIMEOUT timeout, int cancel_state, Signals signals);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  // These release the lane meanwhile. Check aborted() before touching anything else afterwards.
  // A cancellation unwinds from them, so no frame above may be noexcept.
  Outcome pause(Clock::time_point now);
  Outcome sleep();
  // Until `descriptor` is readable, too. wake() then sets `wake_up`.
  Outcome sleep(int descriptor, std::shared_ptr<EventFd> wake_up);

  void wake() noexcept;
  // The EVD, CNO or adapter is gone.
  void abort() noexcept;
  bool aborted() const { return aborted_; }

 private:
  template <class Call>
  int sleep_in(Call call);

  Guard& guard_;
  const bool endless_;
  const Clock::time_point deadline_;
  const int cancel_state_;
  const Signals signals_;
  const bool on_event_thread_;
  std::atomic<uint32_t> asleep_{0};   // a futex
  std::shared_ptr<EventFd> wake_up_;  // takes the futex's place while a descriptor is watched too
  Clock::time_point next_cancellation_point_;
  bool aborted_ = false;
};

}  // namespace dapl
