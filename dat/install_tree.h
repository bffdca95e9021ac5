// Where the installed tree is now. Users unpack or move it anywhere, so the paths that it was built with are
// only a fall-back.
#pragma once

#include <string>

namespace dat {

// The folder that holds the loaded libdat2, with symbolic links resolved. Empty if that is unknown.
const char* registry_folder();

// Where the tree that libdat2 lies in has its own dat.conf, if someone wrote one. Outside such a tree, the
// place that was configured.
std::string installed_conf_path();

}  // namespace dat
