#include "dapl/listener/connection_request.h"

#include "dapl/adapter/adapter.h"
#include "dapl/listener/service_point.h"

namespace dapl {

void ConnectionRequest::take(PendingRequest& request, Endpoint* endpoint) noexcept {
  request_ = std::move(request);
  endpoint_ = endpoint;
}

ConnectionRequest::~ConnectionRequest() {
  if (endpoint_ == nullptr) return;
  if (endpoint_->state() == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING) {
    delete endpoint_;
  } else {
    endpoint_->set_state(DAT_EP_STATE_UNCONNECTED);
  }
}

void ConnectionRequest::refuse_unread(Adapter& adapter, const DAT_EVENT& event) noexcept {
  const int number = event.event_number;
  if (number != DAT_CONNECTION_REQUEST_EVENT && number != DAT_IB_UD_CONNECTION_REQUEST_EVENT) return;
  delete adapter.find<ConnectionRequest>(event.event_data.cr_arrival_event_data.cr_handle);
}

void ConnectionRequest::query(DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* parameters) {
  require_query(mask, DAT_CR_FIELD_ALL, parameters);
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
  endpoint.require_state(endpoint_ != nullptr || endpoint.state() == DAT_EP_STATE_UNCONNECTED ||
                         (request_.datagram && endpoint.state() == DAT_EP_STATE_CONNECTED));
  endpoint.accept(request_, reply);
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

void ConnectionRequest::hand_off(DAT_CONN_QUAL qualifier) {
  const auto& service_points = adapter().directory().service_point_by_qualifier;
  const auto target = service_points.find(qualifier);
  require_argument(target != service_points.end(), 2);
  require(target->second->admit(request_), failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD));
  delete this;
}

}  // namespace dapl
