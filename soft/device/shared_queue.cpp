#include "soft/device/shared_queue.h"

namespace dapl::soft {
namespace {

constexpr std::chrono::milliseconds kInvitationTimeout{1};

}  // namespace

DAT_RETURN SoftSharedQueue::post(Segments segments, SharedReceive* receive) noexcept {
  const DAT_RETURN status = SharedReceives::post(segments, receive);
  if (status == DAT_SUCCESS && !starved_.empty()) invite_one();
  return status;
}

void SoftSharedQueue::add_starved(StarvedQueuePair& queue_pair) noexcept {
  if (!queue_pair.is_linked()) starved_.push_back(queue_pair);
}

void SoftSharedQueue::remove_starved(StarvedQueuePair& queue_pair) noexcept {
  queue_pair.unlink();
  if (starved_.empty()) next_invitation_.stop();
}

[[gnu::noinline]] void SoftSharedQueue::invite_one() noexcept {
  if (starved_.empty() || empty()) return;
  StarvedQueuePair& queue_pair = starved_.front();
  starved_.pop_front();
  if (!starved_.empty() && !next_invitation_.running()) next_invitation_.start(kInvitationTimeout);
  queue_pair.invite();
}

}  // namespace dapl::soft
