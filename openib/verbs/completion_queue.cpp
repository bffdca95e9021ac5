#include "openib/verbs/completion_queue.h"

#include <algorithm>

#include "dapl/base/cancellation.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

constexpr uint32_t kAcknowledgeBatch = 64;  // each acknowledgement takes a mutex

// Bounds on the first size, which follows the EVD's length. Devices add one and round up to a power of two.
constexpr uint32_t kSmallestFirstSize = 63;
constexpr uint32_t kLargestFirstSize = 65535;

}  // namespace

void CompletionQueue::DeviceCq::prepare_destruction() noexcept {
  if (unacknowledged != 0) ibv_ack_cq_events(cq.get(), std::exchange(unacknowledged, 0));
  if (cq.pinned()) cq->cq_context = nullptr;
}

CompletionQueue::Reservation::Reservation(CompletionQueue& queue, uint32_t entries)
    : device_cq_(queue.find_room(entries)), entries_(entries) {
  device_cq_.reserved += entries_;
  assert(device_cq_.reserved <= device_cq_.size);
}

CompletionQueue::Reservation::~Reservation() {
  assert(!in_background_);
  device_cq_.reserved -= entries_;
}

bool CompletionQueue::Reservation::extend_to(uint32_t entries) noexcept {
  if (entries <= entries_) return true;
  if (!queue().make_room(device_cq_, entries - entries_)) return false;
  device_cq_.reserved += entries - std::exchange(entries_, entries);
  return true;
}

Pin CompletionQueue::Reservation::pin() const {
  std::optional<OwnedTd>& thread_domain = queue().thread_domain_;
  return pin_all(thread_domain ? thread_domain->pin() : nullptr, queue().channel_.pin(), device_cq_.cq.pin());
}

void CompletionQueue::Reservation::drain(Guard& guard) const noexcept {
  for (uint32_t seen = 0; seen <= device_cq_.size + kPollBatch && poll(); seen += kPollBatch)
    guard.let_others_in();
}

void CompletionQueue::Reservation::poll_in_background(bool wanted) {
  assert(queue().lane_.held());
  if (wanted == in_background_) return;
  wanted ? queue().events_.start_background_polling() : queue().events_.stop_background_polling();
  in_background_ = wanted;
}

CompletionQueue::CompletionQueue(const Port& port, uint32_t expected_depth, const Lane& lane,
                                 CompletionQueueEvents& events)
    : port_(port),
      lane_(lane),
      events_(events),
      channel_(ibv_create_comp_channel(port.context()), "ibv_create_comp_channel"),
      descriptor_(channel_->fd) {
  try {
    add_device_cq(std::clamp(expected_depth, kSmallestFirstSize, kLargestFirstSize));
  } catch (const Error&) {
    // Locked memory may suffice for the endpoints, if not for the length.
    if (expected_depth <= kSmallestFirstSize) throw;
    add_device_cq(kSmallestFirstSize);
  }
}

CompletionQueue::DeviceCq& CompletionQueue::find_room(uint32_t entries) {
  for (DeviceCq& device_cq : device_cqs_) {
    if (device_cq.reserved + entries <= device_cq.size) return device_cq;
  }
  DeviceCq& newest = device_cqs_.back();
  return make_room(newest, entries) ? newest : add_device_cq(std::max(entries, 2 * newest.size + 1));
}

// The lane is not held, but mlx4 and mlx5 keep polls out with a lock of their own while the firmware works.
// So the steps are large, to make them few.
bool CompletionQueue::make_room(DeviceCq& device_cq, uint32_t entries) const noexcept {
  const uint32_t needed = device_cq.reserved + entries;
  const uint32_t limit = port_.device_attributes().max_cqe;
  if (needed <= device_cq.size) return true;
  if (needed > limit || !port_.driver().resizes_completion_queues) return false;
  const uint32_t factor = device_cq.size < kLargestFirstSize ? 4 : 2;
  const uint32_t size = std::clamp(factor * (device_cq.size + 1) - 1, needed, limit);
  if (ibv_resize_cq(device_cq.cq.get(), static_cast<int>(size)) != 0) return false;
  device_cq.size = size;
  return true;
}

CompletionQueue::DeviceCq& CompletionQueue::add_device_cq(uint32_t entries) {
  std::list<DeviceCq> made;
  DeviceCq& fresh = made.emplace_back(*this);
  fresh.size = std::min<uint32_t>(entries, port_.device_attributes().max_cqe);
  fresh.cq = {ibv_create_cq(port_.context(), static_cast<int>(fresh.size), &fresh, channel_.get(),
                            port_.next_completion_vector()),
              "ibv_create_cq"};

  const Guard guard(lane_);
  // Someone may be asleep on the channel.
  if (!device_cqs_.empty() && device_cqs_.front().armed) arm(fresh);
  const bool guarded = port_.driver().kernel_calls == Driver::KernelCalls::InAnyPostOrPoll;
  polls_plainly_ = device_cqs_.empty() && !guarded;
  device_cqs_.splice(device_cqs_.end(), made);
  return fresh;
}

// Each DeviceCq leaves the list while the device destroys it, and comes back if the device refuses.
void CompletionQueue::destroy() {
  while (!device_cqs_.empty()) {
    std::list<DeviceCq> doomed;
    {
      const Guard guard(lane_);
      doomed.splice(doomed.end(), device_cqs_, std::prev(device_cqs_.end()));
      polls_plainly_ = false;
      doomed.front().prepare_destruction();
    }
    try {
      doomed.front().cq.destroy("ibv_destroy_cq");
    } catch (const Error&) {
      const Guard guard(lane_);
      device_cqs_.splice(device_cqs_.end(), doomed);
      throw;
    }
  }
}

ibv_td* CompletionQueue::thread_domain() noexcept {
  if (!thread_domain_) {
    ibv_td_init_attr attributes{};
    thread_domain_.emplace(ibv_alloc_td(port_.context(), &attributes));
  }
  return thread_domain_->get();
}

void CompletionQueue::arm() noexcept {
  for (DeviceCq& device_cq : device_cqs_) arm(device_cq);
}

// One that was armed before either still is, or has left an event that keeps the descriptor readable.
void CompletionQueue::arm(DeviceCq& device_cq) noexcept {
  assert(lane_.held());
  if (device_cq.armed) return;
  const NoCancellation no_cancellation;
  if (ibv_req_notify_cq(device_cq.cq.get(), 0) == 0) {
    device_cq.armed = true;
  } else {
    failed();
  }
}

// One event per call: if there are more, the descriptor stays readable.
void CompletionQueue::acknowledge() noexcept {
  assert(lane_.held());
  const NoCancellation no_cancellation;
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) {
    channel_closed_ = channel_is_closed(descriptor_.get());
    return;
  }
  DeviceCq& device_cq = *static_cast<DeviceCq*>(context);
  device_cq.armed = false;
  if (++device_cq.unacknowledged == kAcknowledgeBatch)
    ibv_ack_cq_events(cq, std::exchange(device_cq.unacknowledged, 0));
}

// A device in software needs the processor that a spinning waiter would use.
Clock::duration CompletionQueue::spin_time() const noexcept {
  return std::chrono::microseconds(port_.driver().moves_data_by_cpu ? 10 : 50);
}

void CompletionQueue::failed() noexcept {
  if (!failed_.exchange(true)) events_.overrun();
}

}  // namespace dapl::verbs
