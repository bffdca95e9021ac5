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

// "CAUSE; REMEDY" if the limit is below this many bytes.
std::optional<std::string> locked_memory_shortage(uint64_t needed);

// Whether the kernel lets this process lock more than its limit, as it does root outside a container.
bool may_exceed_locked_memory_limit();

inline constexpr char kLockedMemoryRemedy[] =
    "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK for the job's service";

}  // namespace datinfo
