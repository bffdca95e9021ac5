// Socket CM's adapter address: an IPv4 address of this host, which need not belong to the RDMA device.
#pragma once

#include <span>

#include "dapl/net/address.h"

namespace dapl::scm {

// The first address of an interface that is up. Loopback comes last, and before it InfiniBand, as in OFA
// dapl, and interfaces without a carrier. Throws if there is none.
Address best_address(std::span<const InterfaceAddress> interfaces);

// That of DAPL_SCM_NETDEV, else the best.
Address adapter_address();

}  // namespace dapl::scm
