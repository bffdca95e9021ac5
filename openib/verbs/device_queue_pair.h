// The queue pair behind an endpoint.
#pragma once

#include <memory>
#include <optional>

#include "openib/verbs/completion_queue.h"
#include "openib/verbs/device.h"
#include "openib/verbs/memory.h"
#include "openib/verbs/queue_pair.h"
#include "openib/verbs/shared_queue.h"
#include "openib/verbs/work_queue.h"

namespace dapl::verbs {

// What all queue pairs of an adapter have in common.
struct QueuePairSetting {
  const Port& port;
  AdapterLock& lock;
  PortChoices choices;
  unsigned remote_access;
  uint32_t inline_size;
};

// Every request is signalled, so each queue completes in the order posted, and a completion need only name
// its queue. The object outlives those completions: destroying it drains its rings.
class DeviceQueuePair final : public QueuePair {
 public:
  // `spec` names both completion queues.
  DeviceQueuePair(const QueuePairSetting& setting, const QueuePairSpec& spec, QueuePairEvents& events);
  ~DeviceQueuePair() override;

  DAT_RETURN receive(Segments segments) noexcept override;
  DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept override;
  DAT_RETURN post(const Request& request) noexcept override;
  DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept override;
  void halt() noexcept override;
  void destroy() override;

  // These two are for the success of a request or of a plain receive. They return false, with nothing done,
  // for any other completion, as does the first if `taker` declines.
  template <class Taker>
  static bool offer(const ibv_wc& completion, Taker taker) noexcept;
  static inline bool report_usual(const ibv_wc& completion) noexcept;
  void report(WorkKind kind, const ibv_wc& completion) noexcept;
  void report_shared(SharedReceive* receive, const ibv_wc& completion) noexcept;

  // Where reports go. After halt() that is nowhere.
  QueuePairEvents& events() const;

 private:
  void create(const QueuePairSpec& spec);
  void initialise(bool datagram);
  void move_to(ibv_qp_attr attributes, int mask);
  bool try_move_to(ibv_qp_state state) noexcept;

  unsigned send_flags(uint32_t flags, uint32_t length) const noexcept;
  int issue(ibv_recv_wr& request) const noexcept;
  int issue(ibv_send_wr& request) const noexcept;
  int issue_any(ibv_send_wr& request) const noexcept;
  [[gnu::cold]] DAT_RETURN hold_or_refuse(WorkKind kind, int error) noexcept;
  DAT_RETURN post_bind(const Binding& binding, Window& window);
  DAT_RETURN post_nothing(uint32_t flags);
  DAT_RETURN invalidate(Window& window, WorkKind kind, uint32_t flags);

  template <class Request, class Receive>
  static bool if_usual(const ibv_wc& completion, Request request_done, Receive receive_done) noexcept;
  void retire_request() noexcept;
  void retire_receive() noexcept;
  void issue_from_backlog(WorkKind kind) noexcept;
  bool flush_pending() const noexcept;
  void drain() const noexcept;
  void explain_flush() noexcept;
  void before_destruction() noexcept;
  void after_destruction() noexcept;

  bool reporting_ = true;  // until halted
  bool posts_through_kernel_;
  uint32_t inline_bound_ = 0;  // one more than the largest inline length, or 0
  WorkQueue<ibv_send_wr> requests_;
  WorkQueue<ibv_recv_wr> receives_;
  ibv_recv_wr receive_{.wr_id = work_id(this, WorkKind::Receive)};
  ibv_send_wr send_{.wr_id = work_id(this, WorkKind::Request), .opcode = IBV_WR_SEND};

  const QueuePairSetting& setting_;
  QueuePairEvents& owner_;
  SharedQueue* shared_queue_;
  std::optional<CompletionQueue::Reservation> request_room_;
  std::shared_ptr<CompletionQueue::Reservation> receive_room_;
  uint32_t number_ = 0;

  Deferred flush_seen_;

  // A queue that has shown a failure will show no more successes.
  bool requests_stopped_ = false;
  bool receives_stopped_ = false;
  bool explained_ = false;  // the core knows why the queue pair has stopped
};

inline int DeviceQueuePair::issue(ibv_recv_wr& request) const noexcept {
  ibv_recv_wr* refused;
  return ibv_post_recv(native(), &request, &refused);
}

inline void DeviceQueuePair::retire_request() noexcept {
  if (requests_.retire()) [[unlikely]] {
    issue_from_backlog(WorkKind::Request);
  }
}

inline void DeviceQueuePair::retire_receive() noexcept {
  if (receives_.retire()) [[unlikely]] {
    issue_from_backlog(WorkKind::Receive);
  }
}

// Soft-RoCE hands over the kernel's flag for an invalidation, which here has another meaning.
inline constexpr unsigned kSoftRoceWithInvalidate = IBV_WC_IP_CSUM_OK;
inline constexpr unsigned kUnusualArrival = IBV_WC_WITH_IMM | IBV_WC_WITH_INV | kSoftRoceWithInvalidate;

template <class Request, class Receive>
bool DeviceQueuePair::if_usual(const ibv_wc& completion, Request request_done,
                               Receive receive_done) noexcept {
  if (completion.status != IBV_WC_SUCCESS) return false;
  const uint64_t id = completion.wr_id;
  if ((id & kWorkKindMask) == static_cast<uint64_t>(WorkKind::Request)) {
    auto& self = *reinterpret_cast<DeviceQueuePair*>(id);
    if (!request_done(self)) return false;
    self.retire_request();
    return true;
  }
  const uint64_t address = id - static_cast<uint64_t>(WorkKind::Receive);
  if ((address & kWorkKindMask) != 0 || (completion.wc_flags & kUnusualArrival) != 0) return false;
  auto& self = *reinterpret_cast<DeviceQueuePair*>(address);
  if (!receive_done(self)) return false;
  self.retire_receive();
  return true;
}

// The core declines for a queue pair that it has halted.
template <class Taker>
bool DeviceQueuePair::offer(const ibv_wc& completion, Taker taker) noexcept {
  return if_usual(
      completion, [&](DeviceQueuePair& self) { return taker.request_done(self.owner_); },
      [&](DeviceQueuePair& self) { return taker.receive_done(self.owner_, completion.byte_len); });
}

inline bool DeviceQueuePair::report_usual(const ibv_wc& completion) noexcept {
  return if_usual(
      completion,
      [](DeviceQueuePair& self) {
        self.events().request_done(DAT_DTO_SUCCESS);
        return true;
      },
      [&](DeviceQueuePair& self) {
        self.events().receive_done({.length = completion.byte_len});
        return true;
      });
}

template <class Taker>
Polled CompletionQueue::poll_one(Taker taker) noexcept {
  if (only_ring_ == nullptr) [[unlikely]] {
    return polled(poll_all());
  }
  const int count = ibv_poll_cq(only_ring_, kPollBatch, batch_);
  if (count != 1) return polled(count != 0 && report_batch(count));
  if (DeviceQueuePair::offer(batch_[0], taker)) [[likely]] {
    return Polled::HandedOver;
  }
  report(0);
  return Polled::All;
}

}  // namespace dapl::verbs
