// Finds out what a port can do by trying it, where its attributes say nothing or cannot be believed.
#pragma once

#include "openib/verbs/device.h"

namespace dapl::verbs {

struct Probe {
  uint32_t inline_size = 0;
  bool data_in_order = false;
  bool datagrams = false;
  bool type_1_windows = false;
  bool type_2_windows = false;
};

// Throws if the port cannot even make a plain queue pair, or if resources run out.
Probe probe(const Port& port, const PortChoices& choices);

}  // namespace dapl::verbs
