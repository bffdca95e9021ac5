// The connection manager of libdaplofa, which connects through librdmacm.
#pragma once

#include <optional>

#include "openib/cm/event_channel.h"
#include "openib/handshake/neighbours.h"
#include "openib/verbs/port.h"

namespace dapl::cm {

// How long one attempt to resolve an address or a route may take, and how many more follow.
struct Resolution {
  uint32_t timeout_ms;
  uint32_t retries;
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
  std::optional<handshake::Neighbours> neighbours;  // on RoCE, once started
};

}  // namespace dapl::cm
