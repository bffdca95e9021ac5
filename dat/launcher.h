// What an MPI launcher says about the job in a process's environment. Nothing here allocates.
#pragma once

#include <string_view>

namespace dat {

// False if all ranks are on this host, and if no launcher says.
bool job_spans_hosts();

// Whether the program spreads its traffic over every listed entry that opens, as Open MPI does.
bool job_uses_every_entry();

// Whether the user has chosen this entry, by a setting of the MPI library.
bool job_names(std::string_view entry);

}  // namespace dat
