#include "openib/cm/active_connection.h"

#include <algorithm>

#include "dapl/base/write_signals.h"
#include "dapl/net/network_fault.h"
#include "dapl/net/socket.h"
#include "openib/cm/ece.h"

namespace dapl::cm {
namespace {

// InfiniBand's reasons for a reject.
constexpr int kInvalidServiceId = 8;
constexpr int kConsumerDefined = 28;

bool is_local_shortage(int error) { return error == ENOMEM || error == ENOBUFS || error == EADDRNOTAVAIL; }

}  // namespace

ActiveConnection::ActiveConnection(const ManagerState& manager, const Address& peer, const LocalEnd& local,
                                   PrivateData data)
    : CmaConnection(manager, State::ResolvingAddress), peer_(peer), data_size_(data.size()) {
  attach(local);
  reads_in_ = static_cast<uint8_t>(local.reads_in);
  reads_out_ = static_cast<uint8_t>(local.reads_out);
  std::ranges::copy(data, data_.begin());
  id_ = manager_.channel.create_id(this);
  if (uint8_t type = manager_.type_of_service; type != 0) {
    checked(rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type, sizeof type),
            "rdma_set_option");
  }
  resolve_address();
}

void ActiveConnection::resolve_address() {
  enter(State::ResolvingAddress);
  Address source = manager_.address;
  const int timeout = static_cast<int>(manager_.address_resolution.timeout_ms);
  if (rdma_resolve_addr(id_.get(), &source.any, &peer_.any, timeout) == 0) return;
  if (!is_local_shortage(errno)) return unreachable("resolving its address", errno);
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
              "rdma_resolve_addr: %s; check that %s is still this host's, and that it has ports to spare",
              error_text(errno), source.text().data());
}

void ActiveConnection::resolve_route() {
  enter(State::ResolvingRoute);
  // On InfiniBand librdmacm may write to the socket of an ibacm service that has ended since.
  std::optional<NoWriteSignals> no_signal;
  if (!manager_.port.is_ethernet()) no_signal.emplace();
  if (rdma_resolve_route(id_.get(), static_cast<int>(manager_.route_resolution.timeout_ms)) == 0) return;
  if (errno == ENOMEM) throw system_error("rdma_resolve_route", errno);
  unreachable("resolving the route", errno);
}

// siw makes its TCP connection inside rdma_connect, which for a filtered host would stop the event thread for
// minutes. A connection of our own finds that out without waiting. It stays open until the request has its
// answer, because siw closes a listener if a client closes before that listener has taken it.
void ActiveConnection::probe_peer() {
  if (!manager_.port.driver().soft_iwarp || peer_.same_host(manager_.address)) return request();
  enter(State::Probing);
  probe_ = tcp_socket(peer_.family());
  Address own;
  if (const int error = start_connect(probe_, peer_, own)) return probe_failed(error);
  probe_watch_.emplace(manager_.loop, [this] { probe_ended(); });
  probe_watch_->start(probe_.get(), Watch::Interest::Write);
}

void ActiveConnection::probe_ended() noexcept {
  const int error = connect_result(probe_);
  sockaddr_in6 connected{};
  socklen_t size = sizeof connected;
  if (error == 0 && getpeername(probe_.get(), reinterpret_cast<sockaddr*>(&connected), &size) != 0) return;
  probe_watch_->stop();
  if (state() != State::Probing) return;
  if (error != 0) return probe_failed(error);
  try {
    request();
  } catch (const Error& failure) {
    fail(failure);
  }
}

void ActiveConnection::probe_failed(int error) noexcept {
  const ConnectFault fault =
      connect_fault(error, manager_.address, peer_, probe_.get(), "name another interface in dat.conf");
  if (fault.kind == ConnectFault::Kind::Refused) return found_no_listener();
  end(fault.kind == ConnectFault::Kind::Local ? Ending::Broken : Ending::Unreachable, fault.text.data());
}

void ActiveConnection::request() {
  enter(State::Requesting);
  send_ece_options(id_.get(), queue_pair_->native());
  if (library_moves_queue_pair() && !manager_.port.is_iwarp()) lend_queue_pair();
  rdma_conn_param request = parameters({data_.data(), data_size_});
  if (rdma_connect(id_.get(), &request) == 0) return;
  if (errno == ECONNREFUSED) return found_no_listener();
  if (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH)
    return unreachable("connecting", errno);
  throw system_error("rdma_connect", errno);
}

// The core hears first, so that the peer's data cannot find an endpoint that is still connecting.
void ActiveConnection::answer(PrivateData data) {
  probe_.reset();
  apply_peers_ece_options(id_.get(), queue_pair_->native());
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
  establish(data);
  check_handshake(manager_.queue_pair_calls.establish(id_.get()), "rdma_establish");
}

void ActiveConnection::handle(Event& event) noexcept {
  if (state() >= State::Established || event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
    return handle_common(event);
  try {
    advance(event);
  } catch (const Error& error) {
    fail(error);
  } catch (const std::bad_alloc&) {
    fail(system_error("connecting", ENOMEM));
  }
}

void ActiveConnection::advance(const Event& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      attempt_ = 1;
      note_ports();
      return resolve_route();
    case RDMA_CM_EVENT_ADDR_ERROR:
      if (may_retry(event, manager_.address_resolution)) return resolve_address();
      return unreachable("resolving its address", -event.status);

    case RDMA_CM_EVENT_ROUTE_RESOLVED: return probe_peer();
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (may_retry(event, manager_.route_resolution)) return resolve_route();
      return unreachable("resolving the route", -event.status);

    case RDMA_CM_EVENT_CONNECT_RESPONSE: return answer_when_reachable(event.data);
    // Only where the queue pair has been moved for us: by the kernel on iWARP, or by an old librdmacm.
    case RDMA_CM_EVENT_ESTABLISHED: finish_move_by_library(); return establish(event.data);
    case RDMA_CM_EVENT_REJECTED: return rejected(event);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR: return unreachable("waiting for its reply", -event.status);
    default: return handle_common(event);
  }
}

bool ActiveConnection::may_retry(const Event& event, const Resolution& resolution) noexcept {
  if (event.status != -ETIMEDOUT || attempt_ > resolution.retries) return false;
  ++attempt_;
  ++manager_.counters[DCNT_IA_CM_ERR_REQ_RETRY];
  return true;
}

// On iWARP the status is an errno, and some drivers give the same one for a reject and for a closed port.
void ActiveConnection::rejected(const Event& event) noexcept {
  const PrivateData prefix = event.data.first(std::min(event.data.size(), kConsumerReject.size()));
  if (std::ranges::equal(prefix, kConsumerReject)) {
    return end(Ending::PeerRejected, "the peer's consumer rejected it", event.data.subspan(prefix.size()));
  }
  if (event.status == kInvalidServiceId || (event.status == -ECONNREFUSED && event.data.empty()))
    return found_no_listener();
  if (event.status == kConsumerDefined && !std::ranges::equal(prefix, kProviderReject))
    return end(Ending::PeerRejected, "the peer's consumer rejected it");
  end(Ending::NonPeerRejected,
      formatted("the peer refused (reason %d); check that its EVD has room, and look in its log",
                event.status)
          .data());
}

void ActiveConnection::found_no_listener() noexcept {
  end(manager_.repeats_connects() ? Ending::NoListener : Ending::NonPeerRejected,
      formatted("nobody listens on port %u; check that the peer has a service point on that qualifier",
                peer_.port())
          .data());
}

void ActiveConnection::unreachable(const char* step, int error) noexcept {
  end_in_silence(Ending::Unreachable,
                 formatted("%s while %s, attempt %u; the peer is down, or no RDMA route leads there",
                           error_text(error), step, attempt_)
                     .data());
}

std::string ActiveConnection::awaited() const {
  if (state() == State::Probing) return "connecting over TCP";
  if (state() == State::Requesting) return "waiting for the peer to accept";
  return (state() == State::ResolvingAddress ? "resolving the address, attempt "
                                             : "resolving the route, attempt ") +
         std::to_string(attempt_);
}

}  // namespace dapl::cm
