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

  // Retires a plain request or receive that has succeeded, with no backlog behind it, and leaves the report
  // to the caller. For any other it does nothing, and gives no owner.
  static Handover retire_usual(const ibv_wc& completion) noexcept;
  void report(WorkKind kind, const ibv_wc& completion) noexcept;
  void report_shared(SharedReceive* receive, const ibv_wc& completion) noexcept;

  // Where asynchronous events go. After halt() that is nowhere.
  QueuePairEvents& events() const { return *events_; }

 private:
  void create(const QueuePairSpec& spec);
  void initialise(bool datagram);
  void move_to(ibv_qp_attr attributes, int mask);
  bool try_move_to(ibv_qp_state state) noexcept;

  unsigned send_flags(uint32_t flags, uint32_t length) const noexcept;
  int issue(ibv_recv_wr& request) const noexcept;
  int issue(ibv_send_wr& request) const noexcept;
  int issue_any(ibv_send_wr& request) const noexcept;
  DAT_RETURN post_bind(const Binding& binding, Window& window);
  DAT_RETURN post_nothing(uint32_t flags);
  DAT_RETURN invalidate(Window& window, WorkKind kind, uint32_t flags);

  void retire_request() noexcept;
  void retire_receive() noexcept;
  void backlog_failed(int error) noexcept;
  bool flush_pending() const noexcept;
  void drain() const noexcept;
  void explain_flush() noexcept;
  void before_destruction() noexcept;
  void after_destruction() noexcept;

  QueuePairEvents* events_;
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
  const int error = requests_.retire([this](ibv_send_wr& request) { return issue_any(request); });
  if (error != 0) backlog_failed(error);
}

inline void DeviceQueuePair::retire_receive() noexcept {
  const int error = receives_.retire([this](ibv_recv_wr& request) { return issue(request); });
  if (error != 0) backlog_failed(error);
}

// Soft-RoCE hands over the kernel's flag for an invalidation, which here has another meaning.
inline constexpr unsigned kSoftRoceWithInvalidate = IBV_WC_IP_CSUM_OK;
inline constexpr unsigned kUnusualArrival = IBV_WC_WITH_IMM | IBV_WC_WITH_INV | kSoftRoceWithInvalidate;

inline Handover DeviceQueuePair::retire_usual(const ibv_wc& completion) noexcept {
  const uint64_t id = completion.wr_id;
  if (completion.status != IBV_WC_SUCCESS) return {};
  if ((id & kWorkKindMask) == static_cast<uint64_t>(WorkKind::Request)) {
    auto* self = reinterpret_cast<DeviceQueuePair*>(id);
    if (self->events_ != &self->owner_ || !self->requests_.retire_simply()) return {};
    return {&self->owner_, Handover::Kind::Request};
  }
  const uint64_t address = id - static_cast<uint64_t>(WorkKind::Receive);
  if ((address & kWorkKindMask) != 0 || (completion.wc_flags & kUnusualArrival) != 0) {
    return {};
  }
  auto* self = reinterpret_cast<DeviceQueuePair*>(address);
  if (self->events_ != &self->owner_ || !self->receives_.retire_simply()) return {};
  return {&self->owner_, Handover::Kind::Receive, completion.byte_len};
}

}  // namespace dapl::verbs
