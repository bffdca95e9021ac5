#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "openib/verbs/completion_queue.h"
#include "openib/verbs/memory.h"
#include "openib/verbs/throttled_queue.h"
#include "openib/verbs/work_request.h"

namespace dapl::verbs {

// A shared receive queue. Guarded by its lane, but for what is atomic.
class SharedQueue final : public dapl::SharedQueue {
 public:
  SharedQueue(const Port& port, Domain& domain, uint32_t depth, uint32_t segments, const Lane& lane,
              SharedQueueEvents& events);
  ~SharedQueue() override;
  static SharedQueue* of(dapl::SharedQueue* queue) { return static_cast<SharedQueue*>(queue); }

  DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept override;  // in transfers.cpp
  void resize(uint32_t depth) override;
  void set_limit(uint32_t limit) override;
  void destroy() override;

  ibv_srq* native() const { return srq_.get(); }
  Pin pin() { return srq_.pin(); }

  // Room for all of this queue's receives, held jointly by its queue pairs that complete on `queue`. Take it
  // and let go of it under the control lock alone.
  std::shared_ptr<CompletionQueue::Reservation> room_in(CompletionQueue& queue);

  // [lane] For each completion.
  void retire() noexcept {
    if (receives_.remove_from_device(1)) issue_backlog();
    if (limit_ != 0 && !device_watches_limit_ && receives_.size() < limit_) limit_reached();
  }

  // Under either lock.
  [[gnu::noinline]] void limit_reached() noexcept;
  void failed() noexcept { events_.failed(); }

 private:
  struct Room {
    Room(CompletionQueue& queue, uint32_t entries) : reservation(queue, entries) {}

    CompletionQueue::Reservation reservation;
    std::weak_ptr<CompletionQueue::Reservation> users;
  };

  int issue(ibv_recv_wr& request) noexcept;
  [[gnu::noinline]] int post_slow(ibv_recv_wr& request) noexcept;
  [[gnu::noinline]] void issue_backlog() noexcept;
  void adjust_polling() noexcept;
  uint32_t device_depth(uint32_t depth) const;
  bool deepen_device_queue(uint32_t depth);

  const Port& port_;
  const bool kernel_calls_;  // in a post of a receive
  const Lane& lane_;
  SharedQueueEvents& events_;
  OwnedSrq srq_;
  ThrottledQueue<ibv_recv_wr> receives_;
  SegmentPacker packer_;
  std::list<Room> rooms_;  // changed under both locks
  Deferred adjust_polling_;
  uint32_t promised_depth_;  // guarded by the control lock
  std::atomic<uint32_t> limit_ = 0;
  std::atomic<bool> device_watches_limit_ = false;  // else completions are counted as they are polled
};

}  // namespace dapl::verbs
