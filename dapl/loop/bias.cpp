#include "dapl/loop/bias.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/base/clock.h"
#include "dapl/base/cpu.h"

namespace dapl {
namespace {

// The commands of membarrier(2), which the headers of older systems do not name.
constexpr int kFenceOwnThreads = 1 << 3;    // MEMBARRIER_CMD_PRIVATE_EXPEDITED
constexpr int kRegisterForFences = 1 << 4;  // MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED

constinit std::atomic<bool> biasing_enabled = false;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void enable_biasing() noexcept { biasing_enabled = membarrier(kRegisterForFences); }

bool may_bias() noexcept { return biasing_enabled; }

void fence_all_threads() noexcept {
  const int saved_errno = errno;
  if (!membarrier(kFenceOwnThreads)) {
    // The process has entered a sandbox, or been restored from a checkpoint. Biases end, and the few that
    // exist need no fence after this long: processors make a store visible within microseconds.
    biasing_enabled = false;
    const Clock::time_point until = Clock::now() + std::chrono::milliseconds(1);
    while (Clock::now() < until) cpu_relax();
  }
  errno = saved_errno;
}

}  // namespace dapl
