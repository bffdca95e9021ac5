#include "dat/install_tree.h"

#include <link.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "dat/build_config.h"

namespace dat {
namespace {

char resolved_folder[PATH_MAX];  // Written only while the code is being loaded.

int resolve_if_registry(dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
  const char* slash = strrchr(object->dlpi_name, '/');
  if (!std::string_view(slash ? slash + 1 : object->dlpi_name).starts_with("libdat2.so")) return 0;
  *(realpath(object->dlpi_name, resolved_folder) ? strrchr(resolved_folder, '/') : resolved_folder) = '\0';
  return 1;
}

// The loader's name for libdat2 may be relative, so it is resolved before the program can change directory.
// It is found by name, because datinfo has a copy of this code and must get the same answer.
[[gnu::constructor]] void locate_registry() { dl_iterate_phdr(resolve_if_registry, nullptr); }

}  // namespace

const char* registry_folder() { return resolved_folder; }

std::string installed_conf_path() {
  std::string_view prefix = resolved_folder;
  if (kTreeLibdir.empty() || !prefix.ends_with(kTreeLibdir)) return kConfiguredConfPath;
  prefix.remove_suffix(kTreeLibdir.size());
  return std::string(prefix) + kTreeSysconfdir + "/dat.conf";
}

}  // namespace dat
