// Names a process so that the owner of a job can find it.
#pragma once

#include <array>
#include <cstdint>

#include "dapl/base/launcher.h"

namespace dapl {

// Has one layout on every platform, and no padding, so a handshake or a status report may carry it.
struct ProcessIdentity {
  bool known() const { return pid != 0; }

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
std::array<char, 112> describe(const ProcessIdentity& process) noexcept;

}  // namespace dapl
