#include "dapl/event/completion_poller.h"

#include <array>

#include "dapl/base/log.h"

namespace dapl {

CompletionPoller::CompletionPoller(Loop& loop, const Lane& lane, std::function<void()> overrun)
    : lane_(lane),
      descriptor_watch_(loop, lane, [this] { serve_descriptor(); }),
      next_batch_(lane, [this] { arm_and_collect(); }),
      overrun_(loop.control(), std::move(overrun)) {}

CompletionPoller::~CompletionPoller() { take_queue().reset(); }

void CompletionPoller::open(Device& device, uint32_t expected_depth) {
  const StandardNumbersTaken no_standard_numbers;  // for the completion channel
  queue_ = device.create_completion_queue(expected_depth, lane_, *this);
}

// Without its queue the EVD behaves like one that never had any, so the lane need not wait for the device.
std::unique_ptr<CompletionQueue> CompletionPoller::take_queue() noexcept {
  const Guard guard(lane_);
  descriptor_watch_.stop();
  next_batch_.stop();
  wake_waiter();
  close_bypass();
  return std::move(queue_);
}

void CompletionPoller::close() {
  std::unique_ptr<CompletionQueue> queue = take_queue();
  try {
    if (queue) queue->destroy();
  } catch (...) {
    const Guard guard(lane_);
    queue_ = std::move(queue);
    wake_waiter();
    if (listener_ == Listener::EventThread) {
      next_batch_.start({});
      if (queue_->descriptor() >= 0) descriptor_watch_.start(queue_->descriptor());
    }
    throw;
  }
}

Polled CompletionPoller::collect() noexcept {
  return poll_until([] { return false; });
}

void CompletionPoller::choose_listener() noexcept {
  const Listener next = background_users_ != 0 ? Listener::EventThread
                        : waiter_ != nullptr   ? Listener::Waiter
                                               : Listener::Nobody;
  close_bypass();
  if (std::exchange(listener_, next) == next || !queue_) return;
  constexpr std::array kNames{"nobody", "the waiter", "the event thread"};
  log(Log::Poller, "completion queue %p now wakes %s", static_cast<void*>(queue_.get()),
      kNames[static_cast<size_t>(next)]);
  if (next != Listener::EventThread) queue_->disarm();
  wake_waiter();  // to sleep in the other way
}

void CompletionPoller::wake_waiter() noexcept {
  if (waiter_ != nullptr) waiter_->wake();
}

void CompletionPoller::set_waiter(Waiter* waiter) noexcept {
  waiter_ = waiter;
  choose_listener();
}

// Leaves the first poll to the event thread, because a device may ask for this from inside a post.
void CompletionPoller::start_background_polling() {
  assert(lane_.held());
  if (background_users_ == 0 && queue_) {
    if (queue_->descriptor() >= 0) descriptor_watch_.start(queue_->descriptor());
    next_batch_.start({});
  }
  ++background_users_;
  choose_listener();
}

void CompletionPoller::stop_background_polling() noexcept {
  assert(lane_.held() && background_users_ > 0);
  if (--background_users_ != 0) return;
  descriptor_watch_.stop();
  next_batch_.stop();
  choose_listener();
}

void CompletionPoller::hand_over() noexcept {
  collect();
  if (queue_ && queue_->descriptor() < 0) queue_->arm(solicited_only());
}

void CompletionPoller::add_source(bool wants_solicited_only, int change) noexcept {
  const bool before = solicited_only();
  (wants_solicited_only ? solicited_sources_ : other_sources_) += change;
  if (!before || solicited_only()) return;
  // The queue may be armed for too little.
  wake_waiter();
  if (listener_ == Listener::EventThread) arm_and_collect();
}

void CompletionPoller::serve_descriptor() noexcept {
  ++tally_.handler_calls;
  queue_->acknowledge();
  if (queue_->descriptor() < 0) descriptor_watch_.stop();
  arm_and_collect();
}

// Arming covers only the completions to come, so those that are there already must be polled afterwards.
void CompletionPoller::arm_and_collect() noexcept {
  queue_->arm(solicited_only());
  if (queue_->descriptor() >= 0 && collect() == Polled::More && background_users_ != 0) next_batch_.start({});
}

// Most devices do not tell a poll whether a completion was solicited, so a solicited wait does not spin.
Clock::duration CompletionPoller::spin_time() const {
  return queue_ && !solicited_only() ? queue_->spin_time() : Clock::duration::zero();
}

void CompletionPoller::make_wake_up() {
  try {
    wake_up_ = std::make_shared<EventFd>();
  } catch (const std::exception&) {
    // Out of descriptors, which must not stop a running job. The event thread needs none, and takes over for
    // good.
    start_background_polling();
  }
}

Waiter::Outcome CompletionPoller::sleep(const std::function<bool()>& satisfied) {
  Waiter& waiter = *waiter_;
  const bool has_descriptor = queue_ && queue_->descriptor() >= 0;
  if (has_descriptor && listener_ == Listener::Waiter && !wake_up_) make_wake_up();
  if (queue_ && !descriptor_watch_.running()) {
    queue_->arm(solicited_only());
    const bool more = has_descriptor && poll_until(satisfied) == Polled::More;
    if (more || satisfied()) return waiter.pause(Clock::now());
  }

  ++tally_.sleeps;
  const bool on_descriptor = has_descriptor && listener_ == Listener::Waiter && wake_up_;
  const Waiter::Outcome outcome =
      on_descriptor ? waiter.sleep(queue_->descriptor(), wake_up_) : waiter.sleep();
  if (waiter.aborted() || !queue_ || listener_ != Listener::Waiter) return outcome;
  queue_->disarm();
  if (outcome == Waiter::Outcome::Readable) {
    ++tally_.waiter_wake_ups;
    queue_->acknowledge();
  }
  return outcome;
}

}  // namespace dapl
