// dat_evd_wait.
#include "dapl/adapter/adapter.h"
#include "dapl/event/evd.h"

namespace dapl {
namespace {

constexpr DAT_RETURN kUnwaitable = failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);
constexpr DAT_RETURN kAborted = failure(DAT_ABORT);
constexpr DAT_RETURN kTimedOut = failure(DAT_TIMEOUT_EXPIRED);

}  // namespace

DAT_RETURN Evd::wait(Guard& guard, int cancel_state, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                     DAT_EVENT* event, DAT_COUNT* more) {
  require_argument(threshold > 0 && static_cast<size_t>(threshold) <= length_, 3);
  require_argument(event != nullptr, 4);
  require_argument(more != nullptr, 5);
  if (poller_.waiter() != nullptr) return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
  if (!waitable_) return kUnwaitable;
  ++counters_[DCNT_EVD_WAIT];

  const bool for_transfers = poller_.queue() != nullptr;
  const auto wanted = static_cast<size_t>(threshold);
  if (entries_.size() < wanted) gather(wanted);
  DAT_RETURN status = entries_.size() >= wanted ? DAT_RETURN{DAT_SUCCESS} : kTimedOut;
  if (status != DAT_SUCCESS && timeout != 0) {
    // In OFA dapl a signal ends only a wait for transfers, so old programs do not expect a profiler's to end
    // any other.
    Waiter waiter(guard, adapter().loop(), timeout, cancel_state,
                  for_transfers ? Waiter::Signals::Interrupt : Waiter::Signals::Ignored);
    status = await(waiter, wanted);
    if (status == kAborted) return status;
  }
  if (status == DAT_SUCCESS) take(*event);
  update_cno();
  *more = static_cast<DAT_COUNT>(entries_.size());
  // Consumers compare with ==, and here OFA dapl leaves out the error class.
  return status == kTimedOut && for_transfers && !cno_ ? DAT_RETURN{DAT_TIMEOUT_EXPIRED} : status;
}

// Polls for as long as data keeps moving and a little longer, then sleeps. Each turn does a bounded amount of
// work and looks at the clock. After kAborted, this EVD no longer exists.
DAT_RETURN Evd::await(Waiter& waiter, size_t threshold) {
  // Also runs when the thread is cancelled, so that the EVD can be used or freed afterwards.
  const auto leave = [&waiter](Evd* evd) {
    if (waiter.aborted()) return;
    evd->poller_.set_waiter(nullptr);
    evd->update_cno();
  };
  const std::unique_ptr<Evd, decltype(leave)> registered(this, leave);
  poller_.set_waiter(&waiter);
  threshold_ = threshold;
  dismissed_ = false;
  const auto satisfied = [this] { return entries_.size() >= threshold_; };

  Clock::time_point spin_until = Clock::now() + poller_.spin_time();
  for (Waiter::Outcome outcome = Waiter::Outcome::Woken; !satisfied();) {
    if (dismissed_) return kUnwaitable;
    if (outcome == Waiter::Outcome::Interrupted) return failure(DAT_INTERRUPTED_CALL);
    if (outcome == Waiter::Outcome::TimedOut) return kTimedOut;
    const Clock::time_point now = Clock::now();
    outcome = now < spin_until ? waiter.pause(now) : poller_.sleep(satisfied);
    if (waiter.aborted()) return kAborted;
    if (satisfied()) continue;
    if (gather(threshold) != Polled::Drained) spin_until = Clock::now() + poller_.spin_time();
  }
  return DAT_SUCCESS;
}

void Evd::set_unwaitable() {
  waitable_ = false;
  dismissed_ = true;
  if (Waiter* const waiter = poller_.waiter()) waiter->wake();
}

void Evd::clear_unwaitable() { waitable_ = true; }

}  // namespace dapl
