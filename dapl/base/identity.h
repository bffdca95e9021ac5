// Names a process so that the owner of a job can find it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string_view>

#include "dapl/base/launcher.h"

namespace dapl {

// Has one layout on every platform, and no padding, so a handshake or a status report may carry it.
struct ProcessIdentity {
  bool known() const { return pid != 0; }
  std::string_view host_name() const { return {host.begin(), std::ranges::find(host, '\0')}; }

  int32_t pid = 0;
  int32_t rank = kNoRank;
  std::array<char, 64> host{};  // without a NUL if it is full
};

// Reads the rank from the environment. The core calls it whenever an adapter is opened, so that the event
// thread never has to.
void read_rank() noexcept;
// Safe on any thread.
ProcessIdentity this_process() noexcept;

// "rank 3 (pid 812 on node7)", or "pid 812 on node7". Empty if it is not known.
inline std::array<char, 112> describe(const ProcessIdentity& process) noexcept {
  std::array<char, 112> text{};
  if (!process.known()) return text;
  if (process.rank < 0) {
    std::snprintf(text.data(), text.size(), "pid %d on %.64s", process.pid, process.host.data());
  } else {
    std::snprintf(text.data(), text.size(), "rank %d (pid %d on %.64s)", process.rank, process.pid,
                  process.host.data());
  }
  return text;
}

}  // namespace dapl
