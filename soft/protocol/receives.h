// Posted receives: a queue pair's own, and those it shares with others.
#pragma once

#include "dapl/base/error.h"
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

// The receives of a shared queue, as responders take them. Guarded by its lane, which is also that of every
// queue pair that uses it.
class SharedReceives : public SharedQueue {
 public:
  SharedReceives(uint32_t zone, uint32_t depth, uint32_t segments, const Lane& lane,
                 SharedQueueEvents& events)
      : lane_(lane), queue_(depth, segments), zone_(zone), segments_(segments), events_(events) {}

  DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept override {
    return queue_.post(segments, receive);
  }
  void resize(uint32_t depth) override;
  void set_limit(uint32_t limit) override;

  bool empty() const { return queue_.empty(); }
  uint32_t zone() const { return zone_; }
  uint32_t segments() const { return segments_; }

  // Hands over the oldest receive, if there is one.
  bool lend(ReceiveQueue& borrower) noexcept;

 private:
  const Lane& lane_;
  ReceiveQueue queue_;
  uint32_t zone_;
  uint32_t segments_;
  uint32_t limit_ = 0;
  SharedQueueEvents& events_;
};

}  // namespace dapl::soft
