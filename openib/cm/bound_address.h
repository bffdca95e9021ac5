// Finds the RDMA port behind an address of this host.
#pragma once

#include "openib/cm/event_channel.h"

namespace dapl::cm {

struct BoundAddress {
  Address address;
  // Bound to the address, which is how librdmacm tells its device and port, and later their removal. It is
  // in the datagram port space, so that it takes no port that a qualifier might need.
  OwnedId id;
  AutoChoice auto_choice;
};

// `name` is that of a dat.conf entry: "auto" for the fastest active port, or else as for local_address().
// Throws an Error that says why there is none.
BoundAddress bind_to(EventChannel& channel, const std::string& name);

}  // namespace dapl::cm
