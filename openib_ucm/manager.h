// UD CM: all of an adapter's connections are made through one datagram queue pair.
#pragma once

#include "openib_ucm/machine.h"
#include "openib_ucm/ud_transport.h"

namespace dapl::ucm {

// What the connections of an adapter share. It outlives them.
struct ManagerState {
  Loop& loop;
  const handshake::Fabric& fabric;
  Machine& machine;
  const UdTransport& transport;
};

}  // namespace dapl::ucm
