// Finds the RDMA port behind an address of this host.
#pragma once

#include "openib/cm/channel.h"

namespace dapl::cm {

struct Home {
  Address address;
  // Bound to the address, which is how librdmacm tells its device and port, and later their removal. It is
  // in the datagram port space, so that it takes no port that a qualifier might need.
  OwnedId id;
};

// Both throw an Error that says why there is none.
Home home_at(Channel& channel, const Address& address);
Home first_active_home(Channel& channel);

}  // namespace dapl::cm
