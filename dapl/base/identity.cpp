#include "dapl/base/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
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

}  // namespace dapl
