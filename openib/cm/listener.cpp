#include "openib/cm/listener.h"

#include "openib/cm/passive_connection.h"

namespace dapl::cm {
namespace {

// The kernel lowers this to net.rdma_ucm.max_backlog. It drops the excess, which the requesters repeat.
constexpr int kBacklog = 1 << 16;
constexpr int kMostRefusedAtClose = 1024;  // the usual value of that limit

}  // namespace

// The kernel would reject the requests that we have not yet read, and those would pass for a DAT 1.2
// consumer's rejects. They cannot be moved to a channel of their own: the kernel then loses track of them.
CmaListener::~CmaListener() {
  if (std::exchange(listening_, false)) manager_.channel.read_events(kMostRefusedAtClose);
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
  if (!listening_) return refuse(event.request.get());
  try {
    const Address peer = Address::from(*rdma_get_peer_addr(event.request.get()));
    auto connection = std::make_unique<PassiveConnection>(manager_, event);
    events_.requested({.connection = std::move(connection), .peer = peer, .data = event.data});
  } catch (const std::exception&) {
    if (event.request) refuse(event.request.get());
  }
}

}  // namespace dapl::cm
