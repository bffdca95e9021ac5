// On RoCE, ibv_create_ah and the move to RTR look up the next hop's MAC address, and wait a second if the
// kernel does not have it. This asks first, without waiting.
#pragma once

#include "dapl/base/descriptor.h"
#include "openib/handshake/gid.h"

namespace dapl::handshake {

enum class Reach { Ready, Pending, NoRoute };

// The kernel's tables of routes and neighbours. Guarded by the control lock.
class Neighbours {
 public:
  Neighbours();

  // Pending: the kernel has been prompted to find the next hop; ask again later.
  Reach reach(const LocalGid& source, const GidBytes& destination) const noexcept;

 private:
  Descriptor netlink_;
  mutable uint32_t questions_ = 0;
};

}  // namespace dapl::handshake
