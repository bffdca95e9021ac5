// Reads a port's GIDs from the kernel. Apart from gid.h, which the fuzzer builds without verbs.
#pragma once

#include <optional>
#include <vector>

#include "openib/handshake/gid.h"
#include "openib/verbs/port.h"

namespace dapl::handshake {

// Nothing if that entry of the table is empty.
std::optional<LocalGid> read_gid(const verbs::Port& port, uint32_t index);

// In index order.
std::vector<LocalGid> read_gids(const verbs::Port& port);

}  // namespace dapl::handshake
