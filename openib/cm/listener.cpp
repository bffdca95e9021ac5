#include "openib/cm/listener.h"

#include <fcntl.h>

#include "openib/cm/passive_connection.h"

namespace dapl::cm {
namespace {

// The kernel lowers this to net.rdma_ucm.max_backlog. It drops the excess, which the requesters repeat.
constexpr int kBacklog = 1 << 16;

}  // namespace

// The kernel would reject the requests that we have not yet read, and those would pass for a DAT 1.2
// consumer's rejects. On a channel of their own they can be read here, without the events of other
// identifiers.
CmaListener::~CmaListener() {
  if (!id_ || !listening_) return;
  const OwnedEventChannel own(rdma_create_event_channel(), rdma_destroy_event_channel);
  if (!own || fcntl(own->fd, F_SETFL, O_NONBLOCK) != 0 || rdma_migrate_id(id_.get(), own.get()) != 0) return;
  for (rdma_cm_event* event = nullptr; rdma_get_cm_event(own.get(), &event) == 0;) {
    const OwnedId request(event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : nullptr);
    rdma_ack_cm_event(event);
    if (request) refuse(request.get());
  }
  id_.reset();
}

bool CmaListener::listen(uint16_t port) {
  Address address = manager_.address.with_port(port);
  listening_ = rdma_bind_addr(id_.get(), &address.any) == 0 && rdma_listen(id_.get(), kBacklog) == 0;
  if (listening_ || errno == EADDRINUSE || errno == EACCES) return listening_;
  throw system_error("listening through rdma_cm", errno);
}

void CmaListener::handle(Event& event) noexcept {
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) id_.reset();
  if (!event.request) return;
  try {
    const Address peer = Address::from(*rdma_get_peer_addr(event.request.get()));
    auto connection = std::make_unique<PassiveConnection>(manager_, event);
    events_.requested({.connection = std::move(connection), .peer = peer, .data = event.data});
  } catch (const std::exception&) {
    if (event.request) refuse(event.request.get());
  }
}

}  // namespace dapl::cm
