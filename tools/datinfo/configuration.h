#pragma once

#include <string>
#include <vector>

#include "dat/conf_file.h"

namespace datinfo {

struct AdapterName {
  std::string name;
  bool dat12_only = false;  // Only programs for DAT 1.2 can open it.
  bool software = false;
};

// The files that the registry would read: dat.conf, and the one for DAT 1.2 if there is one.
struct Configuration {
  dat::ConfFile conf = dat::read_conf();
  dat::ConfFile dat12_conf = dat::read_dat12_conf();

  // Each name once, in file order.
  std::vector<AdapterName> names() const;
  // "PATH:LINE: CAUSE" for each bad line.
  std::vector<std::string> problems() const;
};

}  // namespace datinfo
