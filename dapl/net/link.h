// What the kernel knows of one network interface.
#pragma once

#include <optional>
#include <string>

namespace dapl {

struct Link {
  // `name` is an interface's own name or one of its alternative ones. Nothing if there is no such interface.
  static std::optional<Link> find(const std::string& name);

  std::string name;  // its own
  std::string vrf;   // the name of the VRF that it is in, if any
};

}  // namespace dapl
