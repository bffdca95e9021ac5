// The consumer's calls that connect and disconnect an endpoint. They check their arguments, and pass on to
// its EndpointConnection or its Datagrams.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

void ep_connect(Endpoint& endpoint, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                DAT_COUNT data_size, DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags);
void ep_dup_connect(Endpoint& endpoint, DAT_EP_HANDLE model, DAT_TIMEOUT timeout, DAT_COUNT data_size,
                    DAT_PVOID data, DAT_QOS qos);
void ep_common_connect(Endpoint& endpoint, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                       DAT_COUNT data_size, DAT_PVOID data);
// Takes the request's connection, unless it throws.
void ep_accept(Endpoint& endpoint, PendingRequest& request, PrivateData data);
void ep_disconnect(Endpoint& endpoint, DAT_CLOSE_FLAGS flags);

}  // namespace dapl
