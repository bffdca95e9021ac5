#pragma once

#include "dapl/base/intrusive_list.h"
#include "dapl/loop/loop.h"
#include "soft/protocol/receives.h"

namespace dapl::soft {

// A queue pair that has refused a message for want of a shared receive.
class StarvedQueuePair : public ListHook<StarvedQueuePair> {
 public:
  // It is to ask its peer for that message again.
  virtual void invite() noexcept = 0;

 protected:
  ~StarvedQueuePair() = default;
};

// A shared receive queue. Each receive that is posted invites one starved queue pair, in turn. That one's
// peer may be stopped or gone, so a timer invites further ones for as long as receives lie unused. Guarded by
// its lane.
class SoftSharedQueue final : public SharedReceives {
 public:
  SoftSharedQueue(uint32_t zone, uint32_t depth, uint32_t segments, const Lane& lane,
                  SharedQueueEvents& events)
      : SharedReceives(zone, depth, segments, lane, events),
        next_invitation_(lane, [this] { invite_one(); }) {}

  DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept override;

  void add_starved(StarvedQueuePair& queue_pair) noexcept;
  void remove_starved(StarvedQueuePair& queue_pair) noexcept;

 private:
  void invite_one() noexcept;

  List<StarvedQueuePair, StarvedQueuePair> starved_;
  Timer next_invitation_;  // stopped once the last queue pair has gone
};

}  // namespace dapl::soft
