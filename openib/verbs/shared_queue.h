// A shared receive queue.
#pragma once

#include <memory>
#include <vector>

#include "openib/verbs/completion_queue.h"
#include "openib/verbs/memory.h"
#include "openib/verbs/work_queue.h"

namespace dapl::verbs {

class SharedQueue final : public dapl::SharedQueue {
 public:
  SharedQueue(const Port& port, Domain& domain, uint32_t depth, uint32_t segments, SharedQueueEvents& events);
  static SharedQueue* of(dapl::SharedQueue* queue) { return static_cast<SharedQueue*>(queue); }

  DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept override;
  void resize(uint32_t depth) override;
  void set_limit(uint32_t limit) override;
  void destroy() override { srq_.destroy("ibv_destroy_srq"); }

  ibv_srq* native() const { return srq_.get(); }

  // Room for all of this queue's receives, held jointly by its queue pairs that complete on `queue`.
  std::shared_ptr<CompletionQueue::Reservation> room_in(CompletionQueue& queue);

  // For each completion.
  void retire() noexcept;

  // Asynchronous events.
  void limit_reached() noexcept;
  void failed() noexcept { events_.failed(); }

 private:
  int issue(ibv_recv_wr& request) const noexcept;
  auto issuer() const {
    return [this](ibv_recv_wr& request) { return issue(request); };
  }
  uint32_t device_depth(uint32_t depth) const;
  bool deepen_device_queue(uint32_t depth);

  const Port& port_;
  SharedQueueEvents& events_;
  OwnedSrq srq_;
  WorkQueue<ibv_recv_wr> receives_;
  std::vector<std::weak_ptr<CompletionQueue::Reservation>> rooms_;
  uint32_t promised_depth_;
  uint32_t limit_ = 0;
  bool device_watches_limit_ = false;  // else completions are counted as they are polled
};

}  // namespace dapl::verbs
