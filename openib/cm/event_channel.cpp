#include "openib/cm/event_channel.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "dapl/base/error.h"
#include "openib/verbs/port.h"

namespace dapl::cm {
namespace {

constexpr int kBatch = 16;

rdma_event_channel* create_channel() {
  if (rdma_event_channel* channel = rdma_create_event_channel()) return channel;
  const int error = errno;
  if (error == ENOMEM || error == EMFILE || error == ENFILE)
    throw system_error("rdma_create_event_channel", error);
  throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE),
              "cannot open /dev/infiniband/rdma_cm: %s; load the module rdma_ucm, and check access",
              error_text(error));
}

}  // namespace

EventChannel::EventChannel(const BackendContext& context)
    : device_events_(context.events),
      counters_(context.counters),
      channel_(create_channel(), rdma_destroy_event_channel),
      descriptor_(channel_->fd),
      watch_(context.loop, [this] { read_events(kBatch); }) {}

OwnedId EventChannel::create_id(IdEvents* events, rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  checked(rdma_create_id(channel_.get(), &id, events, space), "rdma_create_id");
  return OwnedId(id);
}

void EventChannel::disconnect(OwnedId id) noexcept {
  if (request_disconnect(id.get())) linger(std::move(id));
}

bool EventChannel::request_disconnect(rdma_cm_id* id) noexcept {
  if (rdma_disconnect(id) != 0) return false;
  ++counters_[DCNT_IA_CM_DREQ_TX];
  return true;
}

void EventChannel::abandon_request(OwnedId id, verbs::QueuePair& queue_pair) noexcept {
  try {
    verbs::Pin pin = queue_pair.pin();
    linger(std::move(id), std::move(pin));
  } catch (const std::bad_alloc&) {
    return;  // and wait after all
  }
}

void EventChannel::linger(OwnedId id, verbs::Pin queue_pair) noexcept {
  id->context = nullptr;
  try {
    Lingering& place = lingering_[id.get()];
    place = {std::move(queue_pair), std::move(id)};
  } catch (const std::bad_alloc&) {
    return;  // destroying the identifier tells the peer too, but only once
  }
}

void EventChannel::handle_lingering(rdma_cm_id* id, const Event& event) noexcept {
  if (event.type == RDMA_CM_EVENT_ESTABLISHED && request_disconnect(id)) return;
  if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
    ++counters_[event.status == 0 ? DCNT_IA_CM_DREP_RX : DCNT_IA_CM_ERR_TIMEOUT];
  }
  lingering_.erase(id);
}

void EventChannel::read_events(int most) noexcept {
  rdma_cm_event* event = nullptr;
  for (int i = 0; i < most && rdma_get_cm_event(channel_.get(), &event) == 0; ++i) dispatch(event);
}

void EventChannel::dispatch(rdma_cm_event* raw) noexcept {
  const rdma_conn_param& peer = raw->param.conn;
  std::array<std::byte, kMaxPrivateData> data;
  const size_t size = peer.private_data != nullptr ? peer.private_data_len : 0;
  std::copy_n(static_cast<const std::byte*>(peer.private_data), size, data.begin());

  const bool is_request = raw->event == RDMA_CM_EVENT_CONNECT_REQUEST;
  rdma_cm_id* const id = is_request ? raw->listen_id : raw->id;
  Event event{.type = raw->event,
              .status = raw->status,
              .data = {data.data(), size},
              .reads_in = peer.responder_resources,
              .reads_out = peer.initiator_depth,
              .request = OwnedId(is_request ? raw->id : nullptr)};
  rdma_ack_cm_event(raw);

  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL && !std::exchange(device_removed_, true)) {
    device_events_.device_failed("the device has been removed");
  }
  if (id->context != nullptr) {
    static_cast<IdEvents*>(id->context)->handle(event);
  } else {
    handle_lingering(id, event);
  }
}

}  // namespace dapl::cm
