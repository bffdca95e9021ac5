// Posted receives: a queue pair's own, and those it shares with others.
#pragma once

#include "dapl/base/error.h"
#include "dapl/base/intrusive_list.h"
#include "soft/protocol/fifo.h"

namespace dapl::soft {

inline constexpr DAT_RETURN kQueueFull = failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);

struct Receive : WithTrailer<Receive> {
  SharedReceive* shared;  // null in a queue pair's own queue
};

class ReceiveQueue : public Fifo<Receive> {
 public:
  ReceiveQueue(uint32_t depth, uint32_t segments) : Fifo(depth, Receive::trailer_size(segments)) {}

  DAT_RETURN post(Segments segments, SharedReceive* shared = nullptr) {
    if (full()) return kQueueFull;
    Receive& receive = push();
    receive.set_segments(segments);
    receive.shared = shared;
    return DAT_SUCCESS;
  }

  void move_front_to(ReceiveQueue& other) {
    other.post(front().segments(), front().shared);
    pop();
  }
};

// A queue pair that cannot take a message for want of a shared receive.
class StarvedQueuePair : public ListHook<StarvedQueuePair> {
 public:
  virtual void receive_posted() noexcept = 0;

 protected:
  ~StarvedQueuePair() = default;
};

// A shared receive queue. Guarded by its lane, which is also that of every queue pair that uses it.
class SharedReceives final : public SharedQueue {
 public:
  SharedReceives(uint32_t zone, uint32_t depth, uint32_t segments, const Lane& lane,
                 SharedQueueEvents& events)
      : lane_(lane), queue_(depth, segments), zone_(zone), segments_(segments), events_(events) {}

  DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept override;
  void resize(uint32_t depth) override;
  void set_limit(uint32_t limit) override;

  uint32_t size() const { return queue_.size(); }
  uint32_t zone() const { return zone_; }
  uint32_t segments() const { return segments_; }

  // Hands over the oldest receive, if there is one.
  bool lend(ReceiveQueue& borrower) noexcept;
  // `queue_pair` hears of the next post.
  void await(StarvedQueuePair& queue_pair) noexcept;

 private:
  const Lane& lane_;
  ReceiveQueue queue_;
  uint32_t zone_;
  uint32_t segments_;
  uint32_t limit_ = 0;
  SharedQueueEvents& events_;
  List<StarvedQueuePair, StarvedQueuePair> starved_;
};

}  // namespace dapl::soft
