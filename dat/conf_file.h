// Finds and reads dat.conf. Shared by the registry and datinfo, so that they always agree.
#pragma once

#include <span>
#include <string>

#include "dat/conf_parser.h"

namespace dat {

enum class ConfOrigin { Override, Search, BuiltIn };

struct ConfFile : Conf {
  ConfOrigin origin = ConfOrigin::BuiltIn;
  std::string path;  // For messages; a description if built in.

  // "PATH:LINE: CAUSE".
  std::string describe(const ConfProblem& problem) const;
};

// Reads override_path if there is one, with no fall-back; else the first of the places that holds a file;
// else the copy of the shipped file that is built in. A file that cannot be read is a problem of line 0.
ConfFile read_conf(const char* override_path, std::span<const char* const> places);

// The same with DAT_OVERRIDE and this installation's places.
ConfFile read_conf();

// Red Hat keeps the entries for DAT 1.2 in a file of their own. This gives those of the first place that
// holds a file. With none, or with an override, the result is empty and has no path.
ConfFile read_dat12_conf(const char* override_path, std::span<const char* const> places);
ConfFile read_dat12_conf();

}  // namespace dat
