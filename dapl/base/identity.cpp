#include "dapl/base/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <string_view>

namespace dapl {
namespace {

std::atomic<int32_t> own_rank{kNoRank};

}  // namespace

void read_rank() noexcept { own_rank = job_place().rank; }

ProcessIdentity this_process() noexcept {
  ProcessIdentity process{.pid = getpid(), .rank = own_rank};
  utsname names{};
  uname(&names);
  std::string_view(names.nodename).copy(process.host.data(), process.host.size());
  return process;
}

std::array<char, 112> describe(const ProcessIdentity& process) noexcept {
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
