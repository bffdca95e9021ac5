// Every host has the same loopback address, so an address that a rank publishes would also lead somewhere on
// every other host. We therefore mark it with the host, in the eight bytes at the end of a sockaddr_in that
// mean nothing to the kernel. MPI libraries pass those on, and Open MPI needs the IP address itself
// unchanged.
#pragma once

#include <cstdint>

#include "dapl/net/address.h"

namespace dapl::soft {

// Stands for this boot of this machine, and the caller's network namespace. 0 if /proc does not tell.
uint32_t mark_of_this_host();

// Leaves any but an IPv4 loopback address as it is.
Address with_mark(Address address, uint32_t mark);
// 0 if it has none, as when a program has made the address from text.
uint32_t mark_of(const sockaddr& address);

}  // namespace dapl::soft
