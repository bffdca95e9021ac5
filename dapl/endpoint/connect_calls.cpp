#include "dapl/endpoint/connect_calls.h"

#include "dapl/adapter/adapter.h"

namespace dapl {
namespace {

void require_zone(const Endpoint& endpoint) {
  require(endpoint.queue_pair() != nullptr, failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PZ));
}

PrivateData connect_data(const Endpoint& endpoint, DAT_COUNT size, const void* data, int position) {
  return private_data_argument(size, data, endpoint.adapter().manager().info().connect_data_limit, position);
}

void connect_to(Endpoint& endpoint, const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                PrivateData data) {
  EndpointConnection& connection = endpoint.connection();
  const ConnectionState state = connection.state();
  connection.require_state(endpoint.is_datagram() ? !is_ending(state)
                                                  : state == ConnectionState::Unconnected);
  require_zone(endpoint);
  if (endpoint.is_datagram()) {
    endpoint.datagrams().connect(peer, qualifier, timeout, data);
  } else {
    connection.connect(peer, qualifier, timeout, data);
  }
  const Guard guard(endpoint.lane());
  ++endpoint.counters()[DCNT_EP_CONNECT];
}

}  // namespace

void ep_connect(Endpoint& endpoint, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                DAT_COUNT data_size, DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
  require_argument(address != nullptr, 2);
  require_argument(timeout != 0 || endpoint.is_datagram(), 4);
  const PrivateData private_data = connect_data(endpoint, data_size, data, 5);
  require(qos == DAT_QOS_BEST_EFFORT && flags == DAT_CONNECT_DEFAULT_FLAG, kNotSupported);
  connect_to(endpoint, endpoint.adapter().manager().parse_address(*address), qualifier, timeout,
             private_data);
}

void ep_dup_connect(Endpoint& endpoint, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout, DAT_COUNT data_size,
                    DAT_PVOID data, DAT_QOS qos) {
  EndpointConnection& model = endpoint.adapter().get<Endpoint>(model_handle).connection();
  require_argument(timeout != 0, 3);
  const PrivateData private_data = connect_data(endpoint, data_size, data, 4);
  require(qos == DAT_QOS_BEST_EFFORT, kNotSupported);
  model.require_state(model.state() == ConnectionState::Connected);
  require_argument(model.active(), 2);  // an accepted endpoint's peer is not listening
  connect_to(endpoint, model.remote_address(), model.qualifier(), timeout, private_data);
}

void ep_common_connect(Endpoint& endpoint, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                       DAT_COUNT data_size, DAT_PVOID data) {
  const ConnectionManager& manager = endpoint.adapter().manager();
  require(manager.info().ip_addressed, kNotSupported);
  require_argument(address != nullptr, 2);
  require_argument(timeout != 0, 3);
  const PrivateData private_data = connect_data(endpoint, data_size, data, 4);
  connect_to(endpoint, manager.parse_address(*address), Address::from(*address).port(), timeout,
             private_data);
}

void ep_accept(Endpoint& endpoint, PendingRequest& request, PrivateData data) {
  require(request.datagram == endpoint.is_datagram(), kInvalidHandle<Endpoint>);
  require_zone(endpoint);
  if (!request.datagram) return endpoint.connection().accept(request, data);
  endpoint.datagrams().accept(request, data);
  if (const ConnectionState state = endpoint.connection().state(); is_held_by_listener(state))
    endpoint.connection().change(state, ConnectionState::Unconnected);
}

void ep_disconnect(Endpoint& endpoint, DAT_CLOSE_FLAGS flags) {
  // Other peers share a datagram endpoint's queue pair.
  if (!endpoint.is_datagram()) endpoint.connection().disconnect(flags == DAT_CLOSE_GRACEFUL_FLAG);
}

}  // namespace dapl
