#include "openib/verbs/completion_queue.h"

#include <algorithm>

#include "dapl/base/cancellation.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

constexpr uint32_t kAcknowledgeBatch = 64;  // each acknowledgement takes a mutex

// An EVD's length says little about its endpoints, so a ring starts modestly and grows with them.
constexpr uint32_t kSmallestFirstRing = 63;
constexpr uint32_t kLargestFirstRing = 1023;

uint32_t capacity(const CompletionQueue::Ring& ring) { return ring.cq->cqe; }

}  // namespace

void CompletionQueue::Ring::acknowledge_events() noexcept {
  if (unacknowledged != 0) ibv_ack_cq_events(cq.get(), std::exchange(unacknowledged, 0));
}

CompletionQueue::Reservation::Reservation(CompletionQueue& queue, uint32_t entries)
    : ring_(queue.ring_with_room(entries)), entries_(entries) {
  ring_.reserved += entries_;
}

bool CompletionQueue::Reservation::extend_to(uint32_t entries) noexcept {
  if (entries <= entries_) return true;
  if (!queue().make_room(ring_, entries - entries_)) return false;
  ring_.reserved += entries - std::exchange(entries_, entries);
  return true;
}

CompletionQueue::CompletionQueue(const Port& port, uint32_t expected_depth, CompletionQueueEvents& events)
    : port_(port),
      events_(events),
      channel_(ibv_create_comp_channel(port.context()), "ibv_create_comp_channel"),
      descriptor_(channel_->fd) {
  add_ring(std::clamp(expected_depth, kSmallestFirstRing, kLargestFirstRing));
}

CompletionQueue::Ring& CompletionQueue::ring_with_room(uint32_t entries) {
  for (Ring& ring : rings_) {
    if (ring.reserved + entries <= capacity(ring)) return ring;
  }
  if (make_room(rings_.back(), entries)) return rings_.back();
  return add_ring(std::max(entries, 2 * capacity(rings_.back())));
}

// Some devices cannot resize at all.
bool CompletionQueue::make_room(Ring& ring, uint32_t entries) const noexcept {
  const uint32_t needed = ring.reserved + entries;
  const uint32_t limit = port_.device_attributes().max_cqe;
  if (needed <= capacity(ring)) return true;
  if (needed > limit) return false;
  return ibv_resize_cq(ring.cq.get(), static_cast<int>(std::clamp(2 * capacity(ring), needed, limit))) == 0;
}

CompletionQueue::Ring& CompletionQueue::add_ring(uint32_t entries) {
  const int size = std::min(static_cast<int>(entries), port_.device_attributes().max_cqe);
  std::list<Ring> made;
  Ring& ring = made.emplace_back(*this);
  ring.cq = {ibv_create_cq(port_.context(), size, &ring, channel_.get(), 0), "ibv_create_cq"};

  // Someone may be asleep on the channel.
  if (!rings_.empty()) arm(ring, rings_.front().armed);
  only_ring_ = rings_.empty() ? ring.cq.get() : nullptr;
  rings_.splice(rings_.end(), made);
  return ring;
}

void CompletionQueue::destroy() {
  for (; !rings_.empty(); rings_.pop_back()) {
    rings_.back().acknowledge_events();
    rings_.back().cq.destroy("ibv_destroy_cq");
  }
  only_ring_ = nullptr;
}

void CompletionQueue::add_sharer(DeviceQueuePair& queue_pair) { sharers_[queue_pair.number()] = &queue_pair; }

void CompletionQueue::report(int index) noexcept {
  if (!DeviceQueuePair::report_usual(batch_[index])) report_unusual(batch_[index]);
}

// Takes what ibv_poll_cq returned. True if it may have left more.
[[gnu::flatten]] bool CompletionQueue::report_batch(int count) noexcept {
  if (count < 0) failed();
  for (int i = 0; i < count; ++i) report(i);
  return count == kPollBatch;
}

inline bool CompletionQueue::poll(ibv_cq* cq) noexcept {
  const int count = ibv_poll_cq(cq, kPollBatch, batch_);
  return count != 0 && report_batch(count);
}

bool CompletionQueue::poll() noexcept { return only_ring_ != nullptr ? poll(only_ring_) : poll_all(); }

[[gnu::noinline]] bool CompletionQueue::poll_all() noexcept {
  bool more = false;
  for (const Ring& ring : rings_) more |= poll(ring.cq.get());
  return more;
}

void CompletionQueue::Reservation::drain() const noexcept {
  // This ends, since nothing new is posted while the lock is held.
  while (queue().poll(native())) {
  }
}

[[gnu::noinline]] void CompletionQueue::report_unusual(const ibv_wc& completion) noexcept {
  const auto kind = static_cast<WorkKind>(completion.wr_id & kWorkKindMask);
  void* const owner = reinterpret_cast<void*>(completion.wr_id & ~kWorkKindMask);
  if (kind != WorkKind::SharedReceive) {
    static_cast<DeviceQueuePair*>(owner)->report(kind, completion);
  } else if (const auto sharer = sharers_.find(completion.qp_num); sharer != sharers_.end()) {
    sharer->second->report_shared(static_cast<SharedReceive*>(owner), completion);
  }
}

void CompletionQueue::arm(bool solicited_only) noexcept {
  for (Ring& ring : rings_) arm(ring, solicited_only ? Armed::ForSolicited : Armed::ForAll);
}

// A ring that was armed before either still is, or has left an event that keeps the descriptor readable.
void CompletionQueue::arm(Ring& ring, Armed wanted) noexcept {
  if (ring.armed >= wanted) return;
  const NoCancellation no_cancellation;
  if (ibv_req_notify_cq(ring.cq.get(), wanted == Armed::ForSolicited ? 1 : 0) == 0) {
    ring.armed = wanted;
  } else {
    failed();
  }
}

// One event per call: if there are more, the descriptor stays readable.
void CompletionQueue::acknowledge() noexcept {
  const NoCancellation no_cancellation;
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) {
    channel_closed_ = channel_is_closed(descriptor_.get());
    return;
  }
  Ring& ring = *static_cast<Ring*>(context);
  ring.armed = Armed::No;
  if (++ring.unacknowledged == kAcknowledgeBatch) ring.acknowledge_events();
}

// A device in software needs the processor that a spinning waiter would use.
int CompletionQueue::polls_before_sleep() const noexcept { return port_.posts_through_kernel() ? 200 : 1000; }

void CompletionQueue::failed() noexcept {
  if (!std::exchange(failed_, true)) events_.overrun();
}

}  // namespace dapl::verbs
