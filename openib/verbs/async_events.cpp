#include "openib/verbs/async_events.h"

#include "dapl/base/log.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

constexpr int kBatch = 16;

// An object of a connection manager has no context.
template <class Object, class Action>
void with(void* context, Action action) {
  if (context != nullptr) action(*static_cast<Object*>(context));
}

void fail_queue_pair(const ibv_async_event& event, const char* cause) {
  with<DeviceQueuePair>(event.element.qp->qp_context, [&](auto& pair) { pair.async_failure(cause); });
}

}  // namespace

void AsyncEvents::read_some() noexcept {
  for (int i = 0; i < kBatch; ++i) {
    ibv_async_event event{};
    if (ibv_get_async_event(port_.context(), &event) != 0) {
      if (!channel_is_closed(port_.context()->async_fd)) return;
      if (!watch_.running()) return;
      watch_.stop();
      events_.device_failed("the device has been removed");
      return;
    }
    route(event);
    ibv_ack_async_event(&event);
  }
}

bool AsyncEvents::await(Clock::duration timeout) noexcept {
  if (await_readable(port_.context()->async_fd, timeout)) read_some();
  return watch_.running();
}

void AsyncEvents::route(const ibv_async_event& event) noexcept {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      with<CompletionQueue::DeviceCq>(event.element.cq->cq_context, [](auto& cq) { cq.owner.failed(); });
      break;

    case IBV_EVENT_QP_FATAL:
      fail_queue_pair(event, "the device reports a fatal error on the queue pair; see the kernel's log");
      break;
    case IBV_EVENT_QP_REQ_ERR:
      fail_queue_pair(event, "the peer sent an invalid request; check its opcodes and its limit on reads");
      break;
    case IBV_EVENT_QP_ACCESS_ERR:
      fail_queue_pair(event,
                      "the peer used a wrong key, range or right; check the RMR triplet that it holds");
      break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      with<DeviceQueuePair>(event.element.qp->qp_context, [](auto& pair) { pair.last_receive_reached(); });
      break;
    case IBV_EVENT_COMM_EST:
      with<DeviceQueuePair>(event.element.qp->qp_context, [](auto& pair) { pair.first_packet_arrived(); });
      break;

    case IBV_EVENT_SRQ_ERR:
      with<SharedQueue>(event.element.srq->srq_context, [](auto& queue) { queue.failed(); });
      break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      with<SharedQueue>(event.element.srq->srq_context, [](auto& queue) { queue.limit_reached(); });
      break;

    case IBV_EVENT_DEVICE_FATAL:
      events_.device_failed("the device reports a fatal error (see the kernel's log)");
      break;
    case IBV_EVENT_PORT_ERR:
      port_changed(event, "the link has gone down; check the cable and the switch");
      break;
    case IBV_EVENT_LID_CHANGE: port_changed(event, "the port has a new LID; open the adapter again"); break;
    case IBV_EVENT_PKEY_CHANGE: port_changed(event, "the port's partition table has changed"); break;
    case IBV_EVENT_SM_CHANGE: port_changed(event, "the port has a new subnet manager"); break;
    case IBV_EVENT_GID_CHANGE:
      if (event.element.port_num == port_.number() && gid_changed_) gid_changed_();
      break;

    default: log(Log::Adapter, "%s: %s", port_.device_name(), ibv_event_type_str(event.event_type));
  }
}

// A context hears of all the ports of its device.
void AsyncEvents::port_changed(const ibv_async_event& event, const char* change) noexcept {
  if (event.element.port_num == port_.number()) events_.port_disturbed(change);
}

}  // namespace dapl::verbs
