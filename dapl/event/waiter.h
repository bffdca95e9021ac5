#pragma once

#include <semaphore.h>

#include <memory>
#include <optional>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "dapl/object/handle.h"

namespace dapl {

// A consumer thread inside dat_evd_wait or dat_cno_wait. It lives on that thread's stack, so that what it
// waits for can be freed under it. Guarded by the adapter's lock.
class Waiter : public ListHook<> {
 public:
  enum class Outcome { Woken, Readable, TimedOut, Interrupted };

  // `cancel_state` is the thread's own, which holds only while it sleeps.
  Waiter(Loop& loop, DAT_TIMEOUT timeout, int cancel_state);
  ~Waiter();
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  // These release the lock meanwhile. Check aborted() before touching anything else afterwards.
  // A cancellation unwinds from sleep(), so no frame above it may be noexcept.
  void let_others_in() noexcept { const Unlocked unlocked(lock_); }
  Outcome yield();
  Outcome sleep();
  Outcome sleep(int descriptor, std::shared_ptr<Doorbell> doorbell);

  void wake() noexcept;
  // The EVD, CNO or adapter is gone.
  void abort() noexcept;
  bool aborted() const { return aborted_; }

 private:
  template <class Call>
  int doze(Call call);
  Clock::time_point deadline();

  AdapterLock& lock_;
  const DAT_TIMEOUT timeout_;
  const int cancel_state_;
  const bool on_event_thread_;
  std::optional<Clock::time_point> deadline_;  // from the first sleep, so that a short wait reads no clock
  sem_t semaphore_;
  std::shared_ptr<Doorbell> doorbell_;  // takes the semaphore's place while a descriptor is watched too
  bool asleep_ = false;
  bool aborted_ = false;
};

}  // namespace dapl
