#include "tools/datinfo/host.h"

#include <fmt/format.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace datinfo {
namespace {

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string first_line(const std::string& path) {
  std::string line;
  getline(std::ifstream(path), line);
  return line;
}

// "4: ACTIVE" gives "ACTIVE".
std::string named_value(const std::string& path) {
  const std::string line = first_line(path);
  return line.substr(line.find(' ') + 1);
}

// On Ethernet each GID names its interface. An IPoIB interface shares the port's PCI device, and counts from
// 0.
std::vector<std::string> interfaces_of(const std::string& device_path, const std::string& port) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  const std::string gid_interfaces = device_path + "/ports/" + port + "/gid_attrs/ndevs/*";
  for (const std::string& path : matches(gid_interfaces)) add(first_line(path));
  for (const std::string& path : matches(device_path + "/device/net/*"))
    if (first_line(path + "/dev_port") == std::to_string(strtol(port.c_str(), nullptr, 10) - 1))
      add(last_part(path));
  return names;
}

}  // namespace

std::vector<RdmaPort> rdma_ports() {
  const char* sysfs = getenv("SYSFS_PATH");
  std::vector<RdmaPort> ports;
  for (const std::string& device : matches(std::string(sysfs ? sysfs : "/sys") + "/class/infiniband/*"))
    for (const std::string& port : matches(device + "/ports/*"))
      ports.push_back({last_part(device), last_part(port), named_value(port + "/state"),
                       first_line(port + "/link_layer"), named_value(device + "/node_type") == "RNIC",
                       interfaces_of(device, last_part(port))});
  return ports;
}

std::optional<uint64_t> locked_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

std::optional<std::string> locked_memory_shortage(uint64_t needed) {
  const std::optional<uint64_t> limit = locked_memory_limit();
  if (!limit || *limit >= needed) return std::nullopt;
  return fmt::format(
      "the locked-memory limit of {} KiB is too low for a job, which is taken to need {} MiB; {}",
      *limit >> 10, needed >> 20, kLockedMemoryRemedy);
}

// The kernel judges this mapping as it does a registration. Pages that cannot be read take no memory.
bool may_exceed_locked_memory_limit() {
  const size_t length = locked_memory_limit().value_or(0) + (1 << 20);
  void* start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return start != MAP_FAILED && munmap(start, length) == 0;
}

}  // namespace datinfo
