#include "openib/verbs/shared_queue.h"

#include <algorithm>

namespace dapl::verbs {

SharedQueue::SharedQueue(const Port& port, Domain& domain, uint32_t depth, uint32_t segments,
                         SharedQueueEvents& events)
    : port_(port), events_(events), promised_depth_(depth) {
  receives_.set_depth(device_depth(depth));
  ibv_srq_init_attr attributes{.srq_context = this,
                               .attr = {.max_wr = receives_.depth(), .max_sge = std::max(segments, 1U)}};
  srq_ = {ibv_create_srq(domain.native(), &attributes), "ibv_create_srq"};
}

uint32_t SharedQueue::device_depth(uint32_t depth) const {
  const ibv_device_attr& device = port_.device_attributes();
  return std::clamp<uint32_t>(depth, 1, std::min(device.max_srq_wr, device.max_cqe));
}

int SharedQueue::issue(ibv_recv_wr& request) const noexcept {
  ibv_recv_wr* refused = nullptr;
  return ibv_post_srq_recv(native(), &request, &refused);
}

DAT_RETURN SharedQueue::post(Segments segments, SharedReceive* receive) noexcept {
  ibv_recv_wr request{.wr_id = work_id(receive, WorkKind::SharedReceive)};
  set_segments(request, segments);
  return receives_.post(request, issuer());
}

void SharedQueue::retire() noexcept {
  if (receives_.retire() && receives_.issue_oldest(issuer()) != 0) failed();
  if (!device_watches_limit_ && receives_.outstanding() < limit_) limit_reached();
}

void SharedQueue::limit_reached() noexcept {
  if (std::exchange(limit_, 0) != 0) events_.limit_reached();
}

// The device cannot see a backlog, and not every device has a limit.
void SharedQueue::set_limit(uint32_t limit) {
  const bool has_backlog = promised_depth_ > receives_.depth();
  ibv_srq_attr attributes{.srq_limit = has_backlog ? 0 : limit};
  const bool accepted = ibv_modify_srq(native(), &attributes, IBV_SRQ_LIMIT) == 0;
  device_watches_limit_ = accepted && !has_backlog;
  limit_ = limit;
}

// The device's queue never shrinks, and where it cannot grow the backlog makes up the difference.
void SharedQueue::resize(uint32_t depth) {
  const uint32_t wanted = device_depth(depth);
  if (wanted > receives_.depth() && deepen_device_queue(wanted) && receives_.deepen(wanted, issuer()) != 0) {
    failed();
  }
  promised_depth_ = depth;
  if (limit_ != 0) set_limit(limit_);
}

bool SharedQueue::deepen_device_queue(uint32_t depth) {
  if ((port_.device_attributes().device_cap_flags & IBV_DEVICE_SRQ_RESIZE) == 0) return false;
  for (const auto& entry : rooms_) {
    if (const auto room = entry.lock(); room && !room->extend_to(depth)) return false;
  }
  ibv_srq_attr attributes{.max_wr = depth};
  check(ibv_modify_srq(native(), &attributes, IBV_SRQ_MAX_WR), "ibv_modify_srq");
  return true;
}

std::shared_ptr<CompletionQueue::Reservation> SharedQueue::room_in(CompletionQueue& queue) {
  std::erase_if(rooms_, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : rooms_) {
    if (auto room = entry.lock(); &room->queue() == &queue) return room;
  }
  auto room = std::make_shared<CompletionQueue::Reservation>(queue, receives_.depth());
  rooms_.push_back(room);
  return room;
}

}  // namespace dapl::verbs
