#include "soft/protocol/receives.h"

namespace dapl::soft {

DAT_RETURN SharedReceives::post(Segments segments, SharedReceive* receive) noexcept {
  if (const DAT_RETURN status = queue_.post(segments, receive); status != DAT_SUCCESS) return status;
  // All are told, since any one of them may never use the receive.
  List<StarvedQueuePair, StarvedQueuePair> waiting;
  waiting.swap(starved_);
  while (!waiting.empty()) {
    StarvedQueuePair& queue_pair = waiting.front();
    waiting.pop_front();
    queue_pair.receive_posted();
  }
  return DAT_SUCCESS;
}

void SharedReceives::resize(uint32_t depth) {
  const Guard guard(lane_);
  ReceiveQueue resized(std::max(depth, queue_.size()), segments_);
  while (!queue_.empty()) queue_.move_front_to(resized);
  queue_ = std::move(resized);
}

void SharedReceives::set_limit(uint32_t limit) {
  const Guard guard(lane_);
  limit_ = limit;
}

bool SharedReceives::lend(ReceiveQueue& borrower) noexcept {
  if (queue_.empty()) return false;
  queue_.move_front_to(borrower);
  if (queue_.size() < limit_) {
    limit_ = 0;
    events_.limit_reached();
  }
  return true;
}

void SharedReceives::await(StarvedQueuePair& queue_pair) noexcept {
  if (!queue_pair.is_linked()) starved_.push_back(queue_pair);
}

}  // namespace dapl::soft
