// Which entries dat_registry_list_providers shows.
//
// MPI libraries choose their adapter from the listing, and look no further: Open MPI uses all of the first 8
// entries that open, HP-MPI the first of 10, and Intel MPI the first of all. So the listing is where the
// registry keeps a job from missing the entry that works, or from taking one that cannot.
#pragma once

#include <functional>
#include <vector>

#include "dat/catalog.h"

namespace dat {

// At most capacity of the entries, in their order. One that the job names is never left out for another.
//  - A job across hosts sees no loopback entry.
//  - A job that uses every entry sees no built-in one, if an entry of some file opens.
//  - A TCP entry goes if its shared-memory twin is there, and room is short or the job would use both.
//  - If room is still short, only entries that open stay, first those of the caller's version of DAT. If none
//    opens, the first ones stay, so that the program reports why they fail.
std::vector<const Entry*> choose_listed(std::vector<const Entry*> entries, size_t capacity, Api api,
                                        const std::function<bool(const Entry&)>& opens);

}  // namespace dat
