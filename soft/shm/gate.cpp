#include "soft/shm/gate.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>

#include "dapl/base/log.h"

namespace dapl::soft {
namespace {

// The kernel refuses a vector in which a length has its top bit set.
constexpr size_t kSpoiled = ~(SIZE_MAX >> 1);

constexpr std::chrono::microseconds kPause{50};
// One step of a copy takes well under a millisecond. This only keeps a lying peer from hanging us.
constexpr std::chrono::seconds kLongestWait{10};

// A thread inside process_vm_writev is running or in uninterruptible sleep; it stops only on its way out.
bool may_be_copying(pid_t process, pid_t thread) {
  std::array<char, 128> text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/task/%d/stat", process, thread);
  const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno != ENOENT && errno != ESRCH;
  const ssize_t size = read(file, text.data(), text.size());
  close(file);
  if (size <= 0) return false;
  const std::string_view line(text.data(), size);  // "PID (NAME) STATE ..."
  const size_t state = line.rfind(')') + 2;
  return state >= line.size() || line[state] == 'R' || line[state] == 'D';
}

}  // namespace

GateKeeper::~GateKeeper() {
  gate_.closed = 1;
  revoke();
}

void GateKeeper::revoke() noexcept {
  ++gate_.revocations;
  const pid_t thread = gate_.thread;
  if (thread == 0) return;
  const uint64_t copy = gate_.copies;
  __atomic_fetch_or(&gate_.remote[0].iov_len, kSpoiled, __ATOMIC_SEQ_CST);

  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (gate_.thread == thread && gate_.copies == copy && may_be_copying(copier_, thread)) {
    if (std::chrono::steady_clock::now() > deadline) {
      log(Log::Warning, "process %d does not finish a copy into this one; no longer waiting for it", copier_);
      return;
    }
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace dapl::soft
