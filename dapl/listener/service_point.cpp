#include "dapl/listener/service_point.h"

#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/base/settings.h"
#include "dapl/listener/connection_request.h"

namespace dapl {
namespace {

struct QualifierRange {
  DAT_CONN_QUAL first;
  DAT_CONN_QUAL last;
};

// What the provider may choose. By default that is no privileged port, and within 16 bits even after socket
// CM has added 1000, because Open MPI keeps a qualifier in sin_port.
QualifierRange choosable_qualifiers(const ManagerInfo& manager) {
  if (!manager.ip_addressed || (!setting_if_set("DAPL_PORT_MIN") && !setting_if_set("DAPL_PORT_MAX")))
    return {1024, 64535};
  return {setting("DAPL_PORT_MIN") - manager.port_offset, setting("DAPL_PORT_MAX") - manager.port_offset};
}

// Without the error class, as OFA dapl returns it: consumers that search for a free one compare with ==.
constexpr DAT_RETURN kQualifierInUse = DAT_CONN_QUAL_IN_USE;

}  // namespace

ServicePoint::ServicePoint(Adapter& adapter, DAT_HANDLE_TYPE type, void* self, DAT_EVD_HANDLE evd)
    : Object(adapter, type, self), evd_(Evd::get(adapter, evd, DAT_EVD_CR_FLAG, DAT_INVALID_HANDLE_EVD_CR)) {
  require(static_cast<bool>(evd_), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR));
}

ServicePoint::~ServicePoint() {
  if (listener_) adapter().directory().service_point_by_qualifier.erase(qualifier_);
}

bool ServicePoint::listen(DAT_CONN_QUAL qualifier) {
  auto& service_points = adapter().directory().service_point_by_qualifier;
  if (service_points.contains(qualifier)) return false;
  std::unique_ptr<Listener> listener = adapter().manager().listen(qualifier, *this);
  if (!listener) return false;
  service_points.emplace(qualifier, this);
  qualifier_ = qualifier;
  listener_ = std::move(listener);
  adapter().count(DCNT_IA_CM_LISTEN);
  return true;
}

void ServicePoint::requested(IncomingRequest incoming) noexcept {
  adapter().count(incoming.datagram ? DCNT_IA_CM_AH_REQ_RX : DCNT_IA_CM_REQ_RX);
  PendingRequest request{
      .connection = std::move(incoming.connection), .peer = incoming.peer, .datagram = incoming.datagram};
  request.data.assign(incoming.data);
  try {
    if (admit(request)) return;
  } catch (const std::exception& error) {
    log(Log::Error, "%s: request from %s refused: %s", adapter().name(),
        adapter().manager().describe(request.peer).data(), cause_of(error).data());
  }
  adapter().count(DCNT_IA_CM_ERR_REJ_TX);
}

bool ServicePoint::admit(PendingRequest& request) {
  if (!open() || !evd_->has_room()) return false;
  auto entry = std::make_unique<RequestEvent>(adapter());
  auto admitted = std::make_unique<ConnectionRequest>(adapter());
  Endpoint* const endpoint = claim_endpoint();

  entry->event.event_number = DAT_CONNECTION_REQUEST_EVENT;
  entry->event.event_data.cr_arrival_event_data = {
      {handle()}, adapter().address(), qualifier_, admitted->handle(), DAT_FALSE};
  if (request.datagram) {
    entry->event.event_number = static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    set_extension(entry->event, {.type = DAT_IB_UD_CONNECT_REQUEST});
  }
  request.qualifier = qualifier_;
  admitted.release()->take(request, endpoint);
  evd_->post(std::move(entry));
  adapter().count(DCNT_IA_SP_CR);
  return true;
}

Psp::Psp(Adapter& adapter, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags)
    : ServicePoint(adapter, kType, this, evd), flags_(flags) {
  require_argument(flags == DAT_PSP_CONSUMER_FLAG || flags == DAT_PSP_PROVIDER_FLAG, 4);
}

void Psp::create(Adapter& adapter, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                 DAT_PSP_HANDLE* handle) {
  std::unique_ptr<Psp> psp(new Psp(adapter, evd, flags));
  require_argument(handle != nullptr, 5);
  require(psp->listen(qualifier), kQualifierInUse);
  *handle = psp.release()->handle();
  adapter.count(DCNT_IA_PSP_CREATE);
}

void Psp::create_any(Adapter& adapter, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                     DAT_PSP_HANDLE* handle) {
  require_argument(qualifier != nullptr, 2);
  std::unique_ptr<Psp> psp(new Psp(adapter, evd, flags));
  require_argument(handle != nullptr, 5);
  DAT_CONN_QUAL& candidate = adapter.directory().last_chosen_qualifier;
  const ManagerInfo& manager = adapter.manager().info();
  const auto [first, last] = choosable_qualifiers(manager);
  if (candidate == 0 && first <= last) candidate = first + manager.qualifier_offset % (last - first + 1) - 1;
  for (DAT_CONN_QUAL tries = first; tries <= last; ++tries) {
    if (++candidate < first || candidate > last) candidate = first;
    if (!psp->listen(candidate)) continue;
    *qualifier = candidate;
    *handle = psp.release()->handle();
    adapter.count(DCNT_IA_PSP_CREATE_ANY);
    return;
  }
  throw Error(failure(DAT_CONN_QUAL_UNAVAILABLE),
              "%s: no port from %" PRIu64 " to %" PRIu64
              " is free; each service point needs one between DAPL_PORT_MIN and DAPL_PORT_MAX",
              adapter.name(), first + manager.port_offset, last + manager.port_offset);
}

Endpoint* Psp::claim_endpoint() {
  if (flags_ == DAT_PSP_CONSUMER_FLAG) return nullptr;
  auto* endpoint = new Endpoint(
      adapter(), Configuration::make(adapter(), nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, 0));
  endpoint->connection().change(ConnectionState::Unconnected, ConnectionState::TentativePending);
  return endpoint;
}

void Psp::query(DAT_PSP_PARAM_MASK /*mask*/, DAT_PSP_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = {adapter().consumer_handle(), qualifier(), evd(), flags_};
}

void Psp::free() {
  adapter().count(DCNT_IA_PSP_FREE);
  delete this;
}

Rsp::Rsp(Adapter& adapter, DAT_EVD_HANDLE evd, DAT_EP_HANDLE endpoint)
    : ServicePoint(adapter, kType, this, evd), endpoint_handle_(endpoint) {}

Rsp::~Rsp() {
  if (reserved_ != nullptr)
    reserved_->connection().change(ConnectionState::Reserved, ConnectionState::Unconnected);
}

void Rsp::create(Adapter& adapter, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE endpoint_handle, DAT_EVD_HANDLE evd,
                 DAT_RSP_HANDLE* handle) {
  auto& endpoint = adapter.get<Endpoint>(endpoint_handle);
  std::unique_ptr<Rsp> rsp(new Rsp(adapter, evd, endpoint_handle));
  require_argument(handle != nullptr, 5);
  EndpointConnection& connection = endpoint.connection();
  connection.require_state(connection.state() == ConnectionState::Unconnected);
  require(rsp->listen(qualifier), kQualifierInUse);
  connection.require_state(connection.change(ConnectionState::Unconnected, ConnectionState::Reserved));
  rsp->reserved_ = &endpoint;
  *handle = rsp.release()->handle();
  adapter.count(DCNT_IA_RSP_CREATE);
}

Endpoint* Rsp::claim_endpoint() {
  reserved_->connection().change(ConnectionState::Reserved, ConnectionState::PassivePending);
  return std::exchange(reserved_, nullptr);
}

void Rsp::query(DAT_RSP_PARAM_MASK /*mask*/, DAT_RSP_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = {adapter().consumer_handle(), qualifier(), evd(), endpoint_handle_};
}

void Rsp::free() {
  adapter().count(DCNT_IA_RSP_FREE);
  delete this;
}

Csp::Csp(Adapter& adapter, DAT_EVD_HANDLE evd, const DAT_COMM& comm, const Address& address)
    : ServicePoint(adapter, kType, this, evd), comm_(comm), address_(address) {}

void Csp::create(Adapter& adapter, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                 DAT_CSP_HANDLE* handle) {
  const ManagerInfo& manager = adapter.manager().info();
  require(manager.ip_addressed, kNotSupported);
  require_argument(comm != nullptr, 2);
  require_argument(address != nullptr, 3);
  require(comm->domain == manager.address.family() && comm->type == SOCK_STREAM &&
              (comm->protocol == 0 || comm->protocol == IPPROTO_TCP),
          failure(DAT_COMM_NOT_SUPPORTED));
  const Address wanted = Address::from(*address);
  Address wildcard;
  wildcard.any.sa_family = wanted.family();
  require(wanted.same_host(manager.address) || wanted.same_host(wildcard),
          failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED));
  require_argument(wanted.port() != 0, 3);

  std::unique_ptr<Csp> csp(new Csp(adapter, evd, *comm, manager.address.with_port(wanted.port())));
  require_argument(handle != nullptr, 5);
  require(csp->listen(wanted.port()), failure(DAT_PORT_IN_USE));
  *handle = csp.release()->handle();
}

void Csp::query(DAT_CSP_PARAM_MASK /*mask*/, DAT_CSP_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = {adapter().consumer_handle(), &comm_, &address_.any, evd()};
}

}  // namespace dapl
