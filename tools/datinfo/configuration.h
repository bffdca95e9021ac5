#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dat/conf_file.h"
#include "tools/datinfo/json.h"

namespace datinfo {

struct AdapterName {
  std::string name;
  size_t file = 0;  // Where its line is: an index into Configuration::files.
  unsigned line = 0;
  bool dat12_only = false;  // Only programs for DAT 1.2 can open it.
  bool software = false;
};

// The files that the registry would read.
struct Configuration {
  dat::ConfFiles files = dat::read_conf();

  // Each name once, in the order of the files and their lines.
  std::vector<AdapterName> names() const;
  std::optional<AdapterName> find(const std::string& name) const;
  // "PATH:LINE: CAUSE" for each bad line.
  std::vector<std::string> problems() const;
  // {"file": PATH, "line": LINE}, where the file of a built-in entry is null.
  Json place_json(size_t file, unsigned line) const;
};

}  // namespace datinfo
