// The connection manager of libdaplofa, which connects through librdmacm.
#pragma once

#include <optional>

#include "openib/cm/event_channel.h"
#include "openib/handshake/neighbours.h"
#include "openib/verbs/optional_call.h"
#include "openib/verbs/port.h"

namespace dapl::cm {

// How long one attempt to resolve an address or a route may take, and how many more follow.
struct Resolution {
  uint32_t timeout_ms;
  uint32_t retries;
};

// The calls with which a program moves its own queue pair. librdmacm has them from rdma-core 23. Before that,
// as on CentOS 7, it moves the queue pair that it finds in the identifier.
struct QueuePairCalls {
  using InitAttributes = int(rdma_cm_id*, ibv_qp_attr*, int*);
  using Establish = int(rdma_cm_id*);

  InitAttributes* init_attributes = verbs::optional_call<InitAttributes>("rdma_init_qp_attr");
  Establish* establish = verbs::optional_call<Establish>("rdma_establish");

  bool exist() const { return init_attributes != nullptr && establish != nullptr; }
};

// What the listeners and connections of an adapter share. It outlives them. Guarded by the control lock.
struct ManagerState {
  EventChannel& channel;
  Loop& loop;
  AdapterCounters& counters;
  const verbs::Port& port;
  Address address;
  Resolution address_resolution;
  Resolution route_resolution;
  std::chrono::milliseconds handshake_time;
  uint8_t type_of_service;
  QueuePairCalls queue_pair_calls;
  std::optional<handshake::Neighbours> neighbours;  // on RoCE, once started

  // An old librdmacm answers a reject by moving the queue pair to the error state. On iWARP it need not be
  // given one, because the kernel moves that of the active side.
  bool repeats_connects() const { return queue_pair_calls.exist() || port.is_iwarp(); }
};

}  // namespace dapl::cm
