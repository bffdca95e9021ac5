#pragma once

#include <functional>
#include <memory>

#include "dapl/event/waiter.h"
#include "dapl/seam/device.h"

namespace dapl {

// Owns an EVD's completion queue, if it has one, and decides who notices its completions. Polling reports
// each to its endpoint, which puts it on the EVD.
//
// Whoever wants an event polls. The question is who is woken by the device when nobody is polling:
//
//  - Nobody. The completions wait in the queue for the next dequeue. The queue is not armed.
//  - The waiter. A thread in dat_evd_wait arms the queue and sleeps on its descriptor, so that a completion
//    costs one wake-up, not two.
//  - The event thread, which polls in the background when something must happen without a consumer's call: a
//    CNO is to be triggered, a watermark checked, a drain ended, or a backlog posted. A waiter then sleeps
//    until the EVD wakes it.
//
// Guarded by the EVD's lane.
class CompletionPoller final : private CompletionQueueEvents {
 public:
  // `overrun` is called under the control lock.
  CompletionPoller(Loop& loop, const Lane& lane, std::function<void()> overrun);
  ~CompletionPoller();

  // These two, and the destructor, are called with the control lock held and no lane.
  void open(Device& device, uint32_t expected_depth);
  void close();

  CompletionQueue* queue() const { return queue_.get(); }
  // It has a queue, whose device is to wake nobody. The EVD then has no waiter and no CNO.
  bool unattended() const { return unattended_; }

  // Polls while the device has more, until `enough` or for about a thousand completions.
  template <class Enough>
  Polled poll_until(Enough enough) noexcept {
    assert(lane_.held());
    if (!queue_) return Polled::Drained;
    Polled polled = queue_->poll();
    for (int polls = 1; polled == Polled::More && polls < kMostPolls && !enough(); ++polls)
      polled = queue_->poll();
    return polled;
  }
  Polled collect() noexcept;

  void start_background_polling() override;
  void stop_background_polling() noexcept override;
  // The consumer is about to sleep on the EVD's CNO.
  void prepare_for_cno_wait() noexcept;
  // For a control call: releases the lane until the device signals a completion. One that came just before
  // is not signalled, and another thread may take the signal first, so keep the timeout short.
  void await_completion(Guard& guard, Clock::duration timeout) noexcept;

  Waiter* waiter() const { return waiter_; }
  void set_waiter(Waiter* waiter) noexcept;
  Clock::duration spin_time() const;
  // Puts the waiter to sleep, unless `satisfied` holds once the queue is armed. If the waiter has been
  // aborted afterwards, this object is gone.
  Waiter::Outcome sleep(const std::function<bool()>& satisfied);

  // Since this was last asked: how often the waiter slept, and how often the device woke it or the event
  // thread.
  struct Tally {
    uint64_t sleeps = 0;
    uint64_t waiter_wake_ups = 0;
    uint64_t handler_calls = 0;
  };
  Tally take_tally() { return std::exchange(tally_, {}); }

 private:
  enum class WakeTarget : uint8_t { Nobody, Waiter, EventThread };
  static constexpr int kMostPolls = 64;

  void choose_wake_target() noexcept;
  void wake_waiter() noexcept;
  void make_wake_up();
  void serve_descriptor() noexcept;
  void arm_and_collect() noexcept;
  std::unique_ptr<CompletionQueue> take_queue() noexcept;
  void overrun() noexcept override { overrun_.schedule(); }

  std::unique_ptr<CompletionQueue> queue_;  // changes only with both locks held
  bool unattended_ = false;
  Waiter* waiter_ = nullptr;
  const Lane& lane_;
  WakeTarget wake_target_ = WakeTarget::Nobody;
  int background_users_ = 0;
  Tally tally_;
  std::shared_ptr<EventFd> wake_up_;  // made for the first waiter that sleeps on the descriptor
  Watch descriptor_watch_;
  Timer next_batch_;
  Deferred overrun_;
};

}  // namespace dapl
