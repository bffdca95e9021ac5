#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace dapl {

// Indexed by DCNT_IA_*. The core counts objects, requests and outcomes; a provider counts what only it sees:
// retries, duplicates, disconnect messages and the DCNT_IA_PATH_* ones. All threads share them, so count
// nothing here for each message.
inline constexpr size_t kAdapterCounters = DCNT_IA_PATH_TCP + 1;
using AdapterCounters = std::array<std::atomic<uint64_t>, kAdapterCounters>;
using CounterValues = std::array<uint64_t, kAdapterCounters>;

}  // namespace dapl
