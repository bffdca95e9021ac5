// Writes entries of dat.conf: those that a host's ports deserve, and those that point a name at a port.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "dat/conf_parser.h"
#include "tools/datinfo/host.h"

namespace datinfo {

using ConfLines = std::vector<dat::ConfEntry>;

inline constexpr char kSoftwareBetweenHosts[] = "ofa-v2-soft-lan";

// An entry for each way to use each port, the most widely usable first, and then the software entries.
ConfLines entries_for(const std::vector<RdmaPort>& ports);

struct BadTarget : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `entry`, leading to `target` instead: DEVICE:PORT, DEVICE, an interface, or the name of one of the
// `others`. It keeps its provider if that can serve the target. An entry without a library gets the usual
// one.
dat::ConfEntry pointed_at(dat::ConfEntry entry, const std::string& target, const std::vector<RdmaPort>& ports,
                          const ConfLines& others);

}  // namespace datinfo
