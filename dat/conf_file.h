// Finds and reads the files that name adapters. Shared by the registry and datinfo, so that they always
// agree.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dat/conf_parser.h"

namespace dat {

enum class ConfOrigin {
  Override,
  Search,
  Dat12,  // Red Hat keeps the entries for DAT 1.2 in a file of their own, which only its programs see.
  BuiltIn,
};

// An entry that is not in force, because an earlier file has its name.
struct ShadowedEntry {
  ConfEntry entry;
  size_t by_file = 0;  // An index into ConfFiles.
  unsigned by_line = 0;
};

struct ConfFile : Conf {
  ConfOrigin origin = ConfOrigin::BuiltIn;
  std::string path;                     // For messages; a description if built in.
  std::vector<ShadowedEntry> shadowed;  // These are not among the entries.

  // "PATH:LINE".
  std::string place(unsigned line) const;
  // "PATH:LINE: CAUSE".
  std::string describe(const ConfProblem& problem) const;
};

// In order of precedence; never empty.
using ConfFiles = std::vector<ConfFile>;

// With an override_path, that file alone. Otherwise the first of dat12_places that holds a file, each of the
// places that holds one, and the shipped entries, which are built in. The first file that has a name keeps
// it, even if its line is turned off or bad. A file that cannot be read is a problem of line 0.
ConfFiles read_conf(const char* override_path, std::span<const char* const> places,
                    std::span<const char* const> dat12_places = {});

// The same with DAT_OVERRIDE and this installation's places.
ConfFiles read_conf();

}  // namespace dat
