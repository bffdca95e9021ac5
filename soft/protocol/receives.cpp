#include "soft/protocol/receives.h"

namespace dapl::soft {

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

}  // namespace dapl::soft
