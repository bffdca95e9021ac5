// Where the installed tree is now. Users unpack or move it anywhere, so the paths that it was built with are
// only a fall-back.
#pragma once

#include <string>

namespace dat {

// The folder that holds the loaded libdat2, with symbolic links resolved. Empty if that is unknown.
const char* registry_folder();

// The dat.conf of the tree that libdat2 lies in; outside such a tree, the one that was configured.
std::string installed_conf_path();

}  // namespace dat
