// What a line of dat.conf means to this project's providers, as far as that shows without loading one.
#pragma once

#include <string_view>

#include "dat/conf_parser.h"

namespace dat {

// The library that serves the line. Providers for DAT 1.2 are never loaded: such a line gets the provider
// here that connects in the same way, or null if there is none.
const char* library_for(const ConfEntry& line);

// Whether the line names this library, in any folder and with any version after ".so".
bool names_library(const ConfEntry& line, std::string_view stem);

// The first of the parameters: a device, an interface or an address.
std::string_view device_of(const ConfEntry& line);

bool is_software(const ConfEntry& line);
bool forces_tcp(const ConfEntry& line);
// False for a software entry that DAPL_SOFT_NETDEV moves to another interface.
bool is_loopback(const ConfEntry& line);

}  // namespace dat
