// Socket CM: each connection is made, and then watched, through a TCP socket of its own.
#pragma once

#include <chrono>

#include "dapl/net/interface.h"
#include "openib/handshake/fabric.h"

namespace dapl::scm {

// What the listeners and connections of an adapter share. It outlives them.
struct ManagerState {
  Loop& loop;
  const handshake::Fabric& fabric;
  AdapterCounters& counters;
  Interface interface;
  std::chrono::milliseconds handshake_time;
  std::chrono::seconds silence_limit;  // 0: none

  // Makes a socket, and those it accepts, notice a lost host.
  void keep_alive(const Descriptor& socket) const;
};

}  // namespace dapl::scm
