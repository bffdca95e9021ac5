// What a port can do, and what it has counted.
#pragma once

#include "openib/verbs/device.h"
#include "openib/verbs/probe.h"

namespace dapl::verbs {

// As DAT_IB_PORT_STATUS spells it.
const char* state_name(ibv_port_state state);

DeviceInfo describe(const Port& port, const PortChoices& choices, const Probe& probed);

// Leaves alone the counters that the driver does not have.
void read_counters(const Port& port, CounterValues& totals);

}  // namespace dapl::verbs
