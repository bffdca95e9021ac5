#include "tools/datinfo/registry_library.h"

#include <dlfcn.h>

#include <filesystem>

namespace datinfo {

std::string registry_path() {
  Dl_info library{};
  if (!dladdr(dlsym(RTLD_DEFAULT, "dat_ia_openv"), &library)) return "libdat2.so.2";
  return std::filesystem::path(library.dli_fname).lexically_normal();
}

decltype(&udapl_dat12_open) dat12_open_function() {
  return reinterpret_cast<decltype(&udapl_dat12_open)>(dlsym(RTLD_DEFAULT, "udapl_dat12_open"));
}

std::optional<std::string> foreign_registry_warning() {
  if (dat12_open_function()) return std::nullopt;
  return registry_path() +
         " is not the libdat2 that came with datinfo, and may read another dat.conf; put this installation's "
         "lib folder first in LD_LIBRARY_PATH";
}

}  // namespace datinfo
