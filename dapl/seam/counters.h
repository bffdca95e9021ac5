#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <array>
#include <cstdint>

namespace dapl {

// Indexed by DCNT_IA_*, and guarded by the adapter's lock. The core counts objects, requests and outcomes;
// a provider counts what only it sees: retries, duplicates, disconnect messages and the DCNT_IA_PATH_* ones.
using AdapterCounters = std::array<uint64_t, DCNT_IA_PATH_TCP + 1>;

}  // namespace dapl
