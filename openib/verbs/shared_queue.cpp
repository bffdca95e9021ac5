#include "openib/verbs/shared_queue.h"

#include <algorithm>

#include "dapl/base/cancellation.h"

namespace dapl::verbs {

SharedQueue::SharedQueue(const Port& port, Domain& domain, uint32_t depth, uint32_t segments,
                         const Lane& lane, SharedQueueEvents& events)
    : port_(port),
      kernel_calls_(port.driver().kernel_calls == Driver::KernelCalls::InAnyPostOrPoll),
      lane_(lane),
      events_(events),
      packer_(std::max(segments, 1U), port.driver().soft_iwarp),
      adjust_polling_(lane, [this] { adjust_polling(); }),
      promised_depth_(depth) {
  ibv_srq_init_attr attributes{.srq_context = this,
                               .attr = {.max_wr = device_depth(depth), .max_sge = std::max(segments, 1U)}};
  srq_ = {ibv_create_srq(domain.native(), &attributes), "ibv_create_srq"};
  receives_.set_depth(device_depth(depth));
}

SharedQueue::~SharedQueue() {
  assert(rooms_.empty());
  if (srq_) srq_->srq_context = nullptr;
  const Guard guard(lane_);
  adjust_polling_.cancel();
}

void SharedQueue::destroy() {
  if (srq_.pinned()) srq_->srq_context = nullptr;
  srq_.destroy("ibv_destroy_srq");
}

uint32_t SharedQueue::device_depth(uint32_t depth) const {
  const ibv_device_attr& device = port_.device_attributes();
  return std::clamp<uint32_t>(depth, 1, std::min(device.max_srq_wr, device.max_cqe));
}

// Returns an errno.
int SharedQueue::issue(ibv_recv_wr& request) noexcept {
  std::optional<NoCancellation> no_cancellation;
  if (kernel_calls_) no_cancellation.emplace();
  ibv_recv_wr* refused = nullptr;
  if (const int result = ibv_post_srq_recv(native(), &request, &refused)) return errno_of_post(result);
  receives_.add_to_device();
  return 0;
}

// Returns an errno.
int SharedQueue::post_slow(ibv_recv_wr& request) noexcept {
  if (receives_.has_room()) return issue(request);
  if (!receives_.has_backlog()) adjust_polling_.schedule();
  return receives_.hold(request) ? 0 : ENOMEM;
}

void SharedQueue::issue_backlog() noexcept {
  if (receives_.issue_backlog([this](ibv_recv_wr& request) { return issue(request); }) != 0) failed();
  if (!receives_.has_backlog()) adjust_polling_.schedule();
}

// Only a poll moves the backlog on, and it must move even if the consumer makes none.
void SharedQueue::adjust_polling() noexcept {
  try {
    for (Room& room : rooms_) room.reservation.poll_in_background(receives_.has_backlog());
  } catch (const std::exception&) {
    failed();
  }
}

void SharedQueue::limit_reached() noexcept {
  if (limit_.exchange(0) != 0) events_.limit_reached();
}

// The device cannot see a backlog, and not every device has a limit.
void SharedQueue::set_limit(uint32_t limit) {
  const bool may_have_backlog = promised_depth_ > receives_.depth();
  ibv_srq_attr attributes{.srq_limit = may_have_backlog ? 0 : limit};
  const bool accepted = ibv_modify_srq(native(), &attributes, IBV_SRQ_LIMIT) == 0;
  device_watches_limit_ = accepted && !may_have_backlog;
  limit_ = limit;
}

// The device's queue never shrinks. Where it cannot grow the backlog makes up the difference, except on
// iWARP, where a message that finds the device's queue empty breaks its connection.
void SharedQueue::resize(uint32_t depth) {
  const uint32_t wanted = device_depth(depth);
  if (wanted > receives_.depth()) {
    if (deepen_device_queue(wanted)) {
      const Guard guard(lane_);
      receives_.set_depth(wanted);
      issue_backlog();
    } else if (port_.is_iwarp()) {
      throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ),
                  "%s cannot make an SRQ deeper than it was made, here %u; create it at its full depth",
                  port_.device_name(), receives_.depth());
    }
  }
  promised_depth_ = depth;
  if (const uint32_t limit = limit_) set_limit(limit);
}

bool SharedQueue::deepen_device_queue(uint32_t depth) {
  if ((port_.device_attributes().device_cap_flags & IBV_DEVICE_SRQ_RESIZE) == 0) return false;
  for (Room& room : rooms_) {
    if (!room.reservation.extend_to(depth)) return false;
  }
  ibv_srq_attr attributes{.max_wr = depth};
  check(ibv_modify_srq(native(), &attributes, IBV_SRQ_MAX_WR), "ibv_modify_srq");
  return true;
}

std::shared_ptr<CompletionQueue::Reservation> SharedQueue::room_in(CompletionQueue& queue) {
  for (Room& room : rooms_) {
    if (&room.reservation.queue() == &queue) return room.users.lock();
  }
  std::list<Room> made;
  const auto room = made.emplace(made.end(), queue, receives_.depth());
  {
    const Guard guard(lane_);
    rooms_.splice(rooms_.end(), made);
    adjust_polling_.schedule();
  }
  std::shared_ptr<CompletionQueue::Reservation> users(&room->reservation, [this, room](auto* reservation) {
    const Guard guard(lane_);
    reservation->poll_in_background(false);
    rooms_.erase(room);
  });
  room->users = users;
  return users;
}

}  // namespace dapl::verbs
