// The libdat2 that the dynamic linker has given this process, which need not be the one that datinfo came
// with.
#pragma once

#include <optional>
#include <string>

#include "dat/dat12_calls.h"

namespace datinfo {

std::string registry_path();

// Null if the library is another's.
decltype(&udapl_dat12_open) dat12_open_function();

// "CAUSE; REMEDY" if the library is another's.
std::optional<std::string> foreign_registry_warning();

}  // namespace datinfo
