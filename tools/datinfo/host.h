// What this machine has, read without loading any driver.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace datinfo {

struct RdmaPort {
  std::string device;
  std::string number;
  std::string state;       // Such as ACTIVE or DOWN.
  std::string link_layer;  // InfiniBand or Ethernet.
  bool iwarp = false;
  std::vector<std::string> interfaces;
};

// From sysfs, which SYSFS_PATH can move as it does for libibverbs.
std::vector<RdmaPort> rdma_ports();

// In bytes; none if unlimited.
std::optional<uint64_t> locked_memory_limit();

inline constexpr char kLockedMemoryRemedy[] =
    "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK for the job's service";

}  // namespace datinfo
