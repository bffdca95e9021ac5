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
  unattended_ = true;
}

// Without its queue the EVD behaves like one that never had any, so the lane need not wait for the device.
std::unique_ptr<CompletionQueue> CompletionPoller::take_queue() noexcept {
  const Guard guard(lane_);
  descriptor_watch_.stop();
  next_batch_.stop();
  wake_waiter();
  unattended_ = false;
  return std::move(queue_);
}

void CompletionPoller::close() {
  std::unique_ptr<CompletionQueue> queue = take_queue();
  try {
    if (queue) queue->destroy();
  } catch (...) {
    const Guard guard(lane_);
    queue_ = std::move(queue);
    choose_wake_target();
    wake_waiter();
    if (wake_target_ == WakeTarget::EventThread) {
      next_batch_.start({});
      if (queue_->descriptor() >= 0) descriptor_watch_.start(queue_->descriptor());
    }
    throw;
  }
}

Polled CompletionPoller::collect() noexcept {
  return poll_until([] { return false; });
}

void CompletionPoller::choose_wake_target() noexcept {
  const WakeTarget next = background_users_ != 0 ? WakeTarget::EventThread
                          : waiter_ != nullptr   ? WakeTarget::Waiter
                                                 : WakeTarget::Nobody;
  unattended_ = next == WakeTarget::Nobody && queue_;
  if (std::exchange(wake_target_, next) == next || !queue_) return;
  constexpr std::array kNames{"nobody", "the waiter", "the event thread"};
  log(Log::Poller, "completion queue %p now wakes %s", static_cast<void*>(queue_.get()),
      kNames[static_cast<size_t>(next)]);
  if (next != WakeTarget::EventThread) queue_->disarm();
  wake_waiter();  // to sleep in the other way
}

void CompletionPoller::wake_waiter() noexcept {
  if (waiter_ != nullptr) waiter_->wake();
}

void CompletionPoller::set_waiter(Waiter* waiter) noexcept {
  waiter_ = waiter;
  choose_wake_target();
}

// Leaves the first poll to the event thread, because a device may ask for this from inside a post.
void CompletionPoller::start_background_polling() {
  assert(lane_.held());
  if (background_users_ == 0 && queue_) {
    if (queue_->descriptor() >= 0) descriptor_watch_.start(queue_->descriptor());
    next_batch_.start({});
  }
  ++background_users_;
  choose_wake_target();
}

void CompletionPoller::stop_background_polling() noexcept {
  assert(lane_.held() && background_users_ > 0);
  if (--background_users_ != 0) return;
  descriptor_watch_.stop();
  next_batch_.stop();
  choose_wake_target();
}

void CompletionPoller::prepare_for_cno_wait() noexcept {
  collect();
  if (queue_ && queue_->descriptor() < 0) queue_->arm();
}

void CompletionPoller::await_completion(Guard& guard, Clock::duration timeout) noexcept {
  queue_->arm();
  const int descriptor = queue_->descriptor();
  bool signalled = false;
  {
    const Unlocked unlocked(guard);
    signalled = await_readable(descriptor, timeout);
  }
  if (!signalled) return;
  // Whoever else was waiting for the signal must arm the queue again.
  queue_->acknowledge();
  wake_waiter();
  if (wake_target_ == WakeTarget::EventThread) next_batch_.start({});
}

void CompletionPoller::serve_descriptor() noexcept {
  ++tally_.handler_calls;
  queue_->acknowledge();
  if (queue_->descriptor() < 0) descriptor_watch_.stop();
  arm_and_collect();
}

// Arming covers only the completions to come, so those that are there already must be polled afterwards.
void CompletionPoller::arm_and_collect() noexcept {
  queue_->arm();
  if (queue_->descriptor() >= 0 && collect() == Polled::More && background_users_ != 0) next_batch_.start({});
}

Clock::duration CompletionPoller::spin_time() const {
  return queue_ ? queue_->spin_time() : Clock::duration::zero();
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
  if (has_descriptor && wake_target_ == WakeTarget::Waiter && !wake_up_) make_wake_up();
  if (queue_ && !descriptor_watch_.running()) {
    queue_->arm();
    const bool more = has_descriptor && poll_until(satisfied) == Polled::More;
    if (more || satisfied()) return waiter.pause(Clock::now());
  }

  ++tally_.sleeps;
  const bool on_descriptor = has_descriptor && wake_target_ == WakeTarget::Waiter && wake_up_;
  const Waiter::Outcome outcome =
      on_descriptor ? waiter.sleep(queue_->descriptor(), wake_up_) : waiter.sleep();
  if (waiter.aborted() || !queue_ || wake_target_ != WakeTarget::Waiter) return outcome;
  queue_->disarm();
  if (outcome == Waiter::Outcome::Readable) {
    ++tally_.waiter_wake_ups;
    queue_->acknowledge();
  }
  return outcome;
}

}  // namespace dapl
