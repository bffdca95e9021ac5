// Who notices an EVD's completions when nobody polls: a sleeping waiter, or the event thread.
#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/event/evd.h"

namespace dapl {
namespace {

constexpr DAT_RETURN kUnwaitable = failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);
constexpr DAT_RETURN kAborted = failure(DAT_ABORT);
constexpr DAT_RETURN kTimedOut = failure(DAT_TIMEOUT_EXPIRED);

}  // namespace

DAT_RETURN Evd::wait(int cancel_state, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                     DAT_COUNT* more) {
  require_argument(threshold > 0 && static_cast<size_t>(threshold) <= length_, 3);
  require_argument(event != nullptr, 4);
  require_argument(more != nullptr, 5);
  if (waiter_ != nullptr) return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
  if (!waitable_) return kUnwaitable;
  ++counters_[DCNT_EVD_WAIT];

  const auto wanted = static_cast<size_t>(threshold);
  if (entries_.size() < wanted) gather(wanted);
  DAT_RETURN status = entries_.size() >= wanted ? DAT_RETURN{DAT_SUCCESS} : kTimedOut;
  if (status != DAT_SUCCESS && timeout != 0) {
    Waiter waiter(adapter().loop(), timeout, cancel_state);
    status = await(waiter, wanted);
    if (status == kAborted) return status;
  }
  if (status == DAT_SUCCESS) take(*event);
  *more = static_cast<DAT_COUNT>(entries_.size());
  // Consumers compare with ==, and here OFA dapl leaves out the error class.
  return status == kTimedOut && queue_ && !cno_ ? DAT_RETURN{DAT_TIMEOUT_EXPIRED} : status;
}

// Spins, arms, polls again, then sleeps. After kAborted, this EVD no longer exists.
DAT_RETURN Evd::await(Waiter& waiter, size_t threshold) {
  // Also runs when the thread is cancelled, so that the EVD can be used or freed afterwards.
  const auto leave = [&waiter](Evd* evd) {
    if (waiter.aborted()) return;
    evd->set_waiter(nullptr);
    evd->update_cno();
  };
  const std::unique_ptr<Evd, decltype(leave)> registered(this, leave);
  set_waiter(&waiter);
  threshold_ = threshold;
  notified_ = false;
  waiter_dismissed_ = false;
  const auto satisfied = [&] { return notified_ && entries_.size() >= threshold; };

  // Polling cannot tell a solicited completion from another on most devices, so a solicited wait sleeps.
  int spins = queue_ && !solicited_only() ? queue_->polls_before_sleep() : 0;
  for (Waiter::Outcome outcome = Waiter::Outcome::Woken; !satisfied();) {
    if (waiter_dismissed_) return kUnwaitable;
    if (outcome == Waiter::Outcome::Interrupted) return failure(DAT_INTERRUPTED_CALL);
    if (outcome == Waiter::Outcome::TimedOut) return kTimedOut;
    if (spins > 0) {
      --spins;
      waiter.let_others_in();
    } else {
      outcome = sleep(waiter);
    }
    if (waiter.aborted()) return kAborted;
    const bool unsolicited = outcome == Waiter::Outcome::TimedOut && solicited_only();
    if (!satisfied() && !unsolicited) gather(threshold);
  }
  return DAT_SUCCESS;
}

Waiter::Outcome Evd::sleep(Waiter& waiter) {
  const bool own_channel = waiter_watches_channel();
  bool more = false;
  if (queue_ && !channel_.running()) {
    queue_->arm(solicited_only());
    more = gather(threshold_);
  }
  // Handing the channel to the event thread collects too.
  if (notified_ && entries_.size() >= threshold_) return Waiter::Outcome::Woken;
  // What is already in the queue will raise no event.
  if (more) return waiter.yield();
  ++counters_[DCNT_EVD_WAIT_BLOCKED];
  const Waiter::Outcome outcome =
      own_channel ? waiter.sleep(queue_->descriptor(), doorbell_) : waiter.sleep();
  if (outcome == Waiter::Outcome::Readable && !waiter.aborted() && !channel_.running()) {
    ++counters_[DCNT_EVD_WAIT_NOTIFY];
    queue_->acknowledge();
  }
  return outcome;
}

bool Evd::waiter_watches_channel() {
  if (!queue_ || queue_->descriptor() < 0 || channel_.running()) return false;
  try {
    if (!doorbell_) doorbell_ = std::make_shared<Doorbell>();
    return true;
  } catch (const std::exception&) {
    // Out of descriptors, which must not stop a running job. The event thread needs none.
    observe();
    return false;
  }
}

void Evd::set_waiter(Waiter* waiter) noexcept {
  waiter_ = waiter;
  unclaimed_queue_ = waiter_ == nullptr ? queue_.get() : nullptr;
  listened_to_ = waiter_ != nullptr || cno_;
}

void Evd::wake_waiter() noexcept {
  if (waiter_ != nullptr) waiter_->wake();
}

void Evd::set_unwaitable() {
  waitable_ = false;
  waiter_dismissed_ = true;
  wake_waiter();
}

void Evd::clear_unwaitable() { waitable_ = true; }

void Evd::add_source(bool wants_solicited_only, int change) noexcept {
  const bool before = solicited_only();
  (wants_solicited_only ? solicited_sources_ : other_sources_) += change;
  if (!before || solicited_only()) return;
  // It may be armed for too little.
  wake_waiter();
  if (observers_ != 0) serve_channel();
}

void Evd::observe() {
  if (!queue_) return;
  if (observers_ == 0 && queue_->descriptor() >= 0) channel_.start(queue_->descriptor());
  if (observers_++ != 0) return;
  wake_waiter();
  queue_->arm(solicited_only());
  collect_for_observers();
}

void Evd::stop_observing() noexcept {
  if (!queue_ || --observers_ != 0) return;
  channel_.stop();
  collect_more_.stop();
  wake_waiter();
}

void Evd::hand_over() noexcept {
  if (!queue_ || channel_.running()) return;
  queue_->arm(solicited_only());
  collect();
}

void Evd::serve_channel() noexcept {
  ++counters_[DCNT_EVD_DTO_CALLBACK];
  queue_->acknowledge();
  if (queue_->descriptor() < 0) channel_.stop();
  queue_->arm(solicited_only());
  collect_for_observers();
}

void Evd::collect_for_observers() noexcept {
  if (collect()) collect_more_.start({});
}

bool Evd::gather(size_t wanted) noexcept {
  if (!queue_) return false;
  for (int polls = 0; polls < kMostPolls; ++polls) {
    if (!queue_->poll()) return false;
    if (entries_.size() >= wanted) break;
  }
  return true;
}

bool Evd::collect() noexcept { return gather(SIZE_MAX); }

}  // namespace dapl
