#include <algorithm>

#include "openib/cm/link.h"

namespace dapl::cm {
namespace {

bool is_local_shortage(int error) { return error == ENOMEM || error == ENOBUFS || error == EADDRNOTAVAIL; }

}  // namespace

ActiveLink::ActiveLink(const Site& site, const Address& peer, const LocalEnd& local, PrivateData data)
    : Link(site, State::ResolvingAddress), peer_(peer), data_size_(data.size()) {
  attach(local);
  reads_in_ = static_cast<uint8_t>(local.reads_in);
  reads_out_ = static_cast<uint8_t>(local.reads_out);
  std::ranges::copy(data, data_.begin());
  id_ = site_.channel.create_id(this);
  if (uint8_t type = site_.type_of_service; type != 0) {
    checked(rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type, sizeof type),
            "rdma_set_option");
  }
  resolve_address();
}

void ActiveLink::resolve_address() {
  state_ = State::ResolvingAddress;
  Address source = site_.address;
  const int timeout = static_cast<int>(site_.address_resolution.timeout_ms);
  if (rdma_resolve_addr(id_.get(), &source.any, &peer_.any, timeout) == 0) return;
  if (!is_local_shortage(errno)) return unreachable("resolving its address", errno);
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
              "rdma_resolve_addr: %s; check that %s is still this host's, and that it has ports to spare",
              error_text(errno), source.text().data());
}

void ActiveLink::resolve_route() {
  state_ = State::ResolvingRoute;
  if (rdma_resolve_route(id_.get(), static_cast<int>(site_.route_resolution.timeout_ms)) == 0) return;
  if (errno == ENOMEM) throw system_error("rdma_resolve_route", errno);
  unreachable("resolving the route", errno);
}

void ActiveLink::request() {
  state_ = State::Requesting;
  rdma_conn_param request = parameters({data_.data(), data_size_});
  checked(rdma_connect(id_.get(), &request), "rdma_connect");
}

void ActiveLink::answer(PrivateData data) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
  checked(rdma_establish(id_.get()), "rdma_establish");
  establish(data);
}

void ActiveLink::handle(Event& event) noexcept {
  if (state_ >= State::Established || event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) return handle_common(event);
  try {
    advance(event);
  } catch (const Error& error) {
    fail(error);
  }
}

void ActiveLink::advance(const Event& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      attempt_ = 1;
      note_ports();
      return resolve_route();
    case RDMA_CM_EVENT_ADDR_ERROR:
      if (may_retry(event, site_.address_resolution)) return resolve_address();
      return unreachable("resolving its address", -event.status);

    case RDMA_CM_EVENT_ROUTE_RESOLVED: return request();
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (may_retry(event, site_.route_resolution)) return resolve_route();
      return unreachable("resolving the route", -event.status);

    case RDMA_CM_EVENT_CONNECT_RESPONSE: return answer_when_reachable(event.data);
    // Only on iWARP, where the kernel moves the queue pair itself.
    case RDMA_CM_EVENT_ESTABLISHED: return establish(event.data);
    case RDMA_CM_EVENT_REJECTED: return rejected(event);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR: return unreachable("waiting for its reply", -event.status);
    default: return handle_common(event);
  }
}

bool ActiveLink::may_retry(const Event& event, const Resolution& resolution) noexcept {
  if (event.status != -ETIMEDOUT || attempt_ > resolution.retries) return false;
  ++attempt_;
  ++site_.counters[DCNT_IA_CM_ERR_REQ_RETRY];
  return true;
}

// The prefix decides, not the reason, which iWARP does not have.
void ActiveLink::rejected(const Event& event) noexcept {
  const size_t prefix = std::min(event.data.size(), kConsumerReject.size());
  if (std::ranges::equal(event.data.first(prefix), kConsumerReject)) {
    return end(Ending::PeerRejected, "the peer's consumer rejected it", event.data.subspan(prefix));
  }
  const Error cause(0,
                    "the peer refused (reason %d); check that a service point listens on that qualifier, and "
                    "that its EVD has room",
                    event.status);
  end(Ending::NonPeerRejected, cause.what());
}

void ActiveLink::unreachable(const char* step, int error) noexcept {
  const Error cause(0, "%s while %s, attempt %u; check that the peer is up, and on this RDMA network",
                    error_text(error), step, attempt_);
  end(Ending::Unreachable, cause.what());
}

std::string ActiveLink::awaited() const {
  if (state_ == State::Requesting) return "waiting for the peer to accept";
  return (state_ == State::ResolvingAddress ? "resolving the address, attempt "
                                            : "resolving the route, attempt ") +
         std::to_string(attempt_);
}

}  // namespace dapl::cm
