// Enhanced connection establishment: the two devices agree on their vendor's options, such as selective
// repeat, in the request and the reply. librdmacm does that by itself only for queue pairs that it has made.
// It takes rdma-core 31 and a device that has such options, and a connection works without, so nothing here
// can fail.
#pragma once

#include <rdma/rdma_cma.h>

namespace dapl::cm {

// Before rdma_connect or rdma_accept: has that message name the queue pair's options.
void send_ece_options(rdma_cm_id* id, ibv_qp* queue_pair) noexcept;

// Before the move to RTR: narrows the queue pair's options to those in the peer's message. False if it had
// none.
bool apply_peers_ece_options(rdma_cm_id* id, ibv_qp* queue_pair) noexcept;

}  // namespace dapl::cm
