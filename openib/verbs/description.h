// What a port can do, and what it has counted.
#pragma once

#include "openib/verbs/device.h"

namespace dapl::verbs {

// What only a queue pair can tell.
struct Probe {
  uint32_t inline_size = 0;
  bool data_in_order = false;
};

Probe probe(const Port& port);

DeviceInfo describe(const Port& port, const PortChoices& choices, const Probe& probed);

// Leaves alone the counters that the driver does not have.
void read_counters(const Port& port, AdapterCounters& totals);

}  // namespace dapl::verbs
