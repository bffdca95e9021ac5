#include "dapl/base/descriptor.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

#include "dapl/base/cancellation.h"
#include "dapl/base/error.h"
#include "dapl/base/process_state.h"

namespace dapl {
namespace {

// Not by system call number: ThreadSanitizer would miss it, and take the number's next use for a race.
void close_now(int fd) {
  const NoCancellation no_cancellation;
  close(fd);
}

struct OpenDescriptors {
  std::vector<bool> open;  // by number

  void add(size_t fd) {
    if (fd >= open.size()) open.resize(2 * fd + 64);
    open[fd] = true;
  }

  int add_or_close(int fd) {
    try {
      add(fd);
      return fd;
    } catch (...) {
      close_now(fd);
      throw;
    }
  }

  // Closing alone leaves the epoll set, which the parent shares, as it is.
  void forget_parent() {
    for (size_t fd = 0; fd < open.size(); ++fd) {
      if (open[fd]) close_now(static_cast<int>(fd));
      open[fd] = false;
    }
  }
};

using Descriptors = ProcessState<OpenDescriptors>;

}  // namespace

Descriptor::Descriptor(int result, const char* operation) : fd_(checked(result, operation)) {
  Descriptors()->add_or_close(fd_);
}

Descriptor Descriptor::open_between_forks(const std::function<int()>& open) {
  Descriptor made;
  const Descriptors descriptors;
  if (const int fd = open(); fd >= 0) made.fd_ = descriptors->add_or_close(fd);
  return made;
}

void Descriptor::reset() noexcept {
  if (fd_ < 0) return;
  const Descriptors descriptors;
  descriptors->open[fd_] = false;
  close_now(std::exchange(fd_, -1));
}

BorrowedDescriptor::BorrowedDescriptor(int fd) : fd_(fd) {
  checked(fcntl(fd, F_SETFD, FD_CLOEXEC), "fcntl");
  checked(fcntl(fd, F_SETFL, checked(fcntl(fd, F_GETFL), "fcntl") | O_NONBLOCK), "fcntl");
  Descriptors()->add(fd);
}

BorrowedDescriptor::~BorrowedDescriptor() { Descriptors()->open[fd_] = false; }

EventFd::EventFd() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void EventFd::set() const noexcept {
  const uint64_t one = 1;
  syscall(SYS_write, fd_.get(), &one, sizeof one);
}

void EventFd::clear() const noexcept {
  uint64_t count = 0;
  syscall(SYS_read, fd_.get(), &count, sizeof count);
}

}  // namespace dapl
