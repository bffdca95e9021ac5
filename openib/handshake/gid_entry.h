// Apart from gid.h, which the fuzzer builds without verbs.
#pragma once

#include <infiniband/verbs.h>

#include "openib/handshake/gid.h"

namespace dapl::handshake {

inline LocalGid local_gid(const ibv_gid_entry& entry) {
  GidType type = GidType::InfiniBand;
  if (entry.gid_type == IBV_GID_TYPE_ROCE_V1) type = GidType::RoceV1;
  if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) type = GidType::RoceV2;
  return {{std::to_array(entry.gid.raw), type}, entry.gid_index, entry.ndev_ifindex};
}

}  // namespace dapl::handshake
