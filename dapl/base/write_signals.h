#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>

namespace dapl {

// Writing to a pipe that nobody reads, or making a file larger than RLIMIT_FSIZE, raises a signal that ends
// the program. In this scope such a call only fails.
class NoWriteSignals {
 public:
  NoWriteSignals() noexcept {
    sigemptyset(&ours_);
    for (const int number : kSignals) sigaddset(&ours_, number);
    pthread_sigmask(SIG_BLOCK, &ours_, &previous_);
    // One that is pending already is the program's.
    sigset_t pending;
    sigpending(&pending);
    for (const int number : kSignals) {
      if (sigismember(&pending, number) != 0) sigdelset(&ours_, number);
    }
  }

  // A cancellation point.
  ~NoWriteSignals() {
    const int saved_errno = errno;
    const timespec no_wait{};
    while (sigtimedwait(&ours_, nullptr, &no_wait) > 0) continue;
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
    errno = saved_errno;
  }

  NoWriteSignals(const NoWriteSignals&) = delete;
  NoWriteSignals& operator=(const NoWriteSignals&) = delete;

 private:
  static constexpr int kSignals[] = {SIGPIPE, SIGXFSZ};

  sigset_t ours_;
  sigset_t previous_;
};

}  // namespace dapl
