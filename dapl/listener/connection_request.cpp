#include "dapl/listener/connection_request.h"

#include "dapl/adapter/adapter.h"
#include "dapl/endpoint/connect_calls.h"
#include "dapl/listener/service_point.h"

namespace dapl {

void ConnectionRequest::take(PendingRequest& request, Endpoint* endpoint) noexcept {
  request_ = std::move(request);
  endpoint_ = endpoint;
}

ConnectionRequest::~ConnectionRequest() {
  if (endpoint_ == nullptr) return;
  const ConnectionState state = endpoint_->connection().state();
  if (state == ConnectionState::TentativePending) {
    delete endpoint_;
  } else {
    endpoint_->connection().change(ConnectionState::PassivePending, ConnectionState::Unconnected);
  }
}

void RequestEvent::discard() noexcept {
  delete adapter_.find<ConnectionRequest>(event.event_data.cr_arrival_event_data.cr_handle);
}

void ConnectionRequest::query(DAT_CR_PARAM_MASK /*mask*/, DAT_CR_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = {.remote_ia_address_ptr = &request_.peer.any,
                 .remote_port_qual = request_.connection->remote_port(),
                 .private_data_size = request_.data.size(),
                 .private_data = request_.data.pointer(),
                 .local_ep_handle = endpoint_ != nullptr ? endpoint_->handle() : DAT_HANDLE_NULL};
}

void ConnectionRequest::accept(DAT_EP_HANDLE endpoint_handle, DAT_COUNT data_size, DAT_PVOID data) {
  require(endpoint_ == nullptr || endpoint_handle == DAT_HANDLE_NULL, kInvalidHandle<Endpoint>);
  Endpoint& endpoint = endpoint_ != nullptr ? *endpoint_ : adapter().get<Endpoint>(endpoint_handle);
  const PrivateData reply =
      private_data_argument(data_size, data, adapter().manager().info().accept_data_limit, 3);
  endpoint.connection().catch_up();
  const ConnectionState state = endpoint.connection().state();
  endpoint.connection().require_state(endpoint_ != nullptr || state == ConnectionState::Unconnected ||
                                      (request_.datagram && state == ConnectionState::Resolved));
  ep_accept(endpoint, request_, reply);
  endpoint_ = nullptr;
  adapter().count(DCNT_IA_SP_CR_ACCEPTED);
  delete this;
}

void ConnectionRequest::reject(DAT_COUNT data_size, DAT_PVOID data) {
  request_.connection->reject(
      private_data_argument(data_size, data, adapter().manager().info().reject_data_limit, 2));
  adapter().count(DCNT_IA_SP_CR_REJECTED);
  adapter().count(DCNT_IA_CM_USER_REJ_TX);
  delete this;
}

void ConnectionRequest::handoff(DAT_CONN_QUAL qualifier) {
  const auto& service_points = adapter().directory().service_point_by_qualifier;
  const auto target = service_points.find(qualifier);
  require_argument(target != service_points.end(), 2);
  require(target->second->admit(request_), failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD));
  delete this;
}

}  // namespace dapl
