#include "dapl/base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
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

constexpr int kStandardStreams = 3;

// Passes on a failure, with its errno.
int above_standard_streams(int fd) {
  if (fd < 0 || fd >= kStandardStreams) return fd;
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, kStandardStreams);
  const int error = errno;
  close_now(fd);
  errno = error;
  return moved;
}

struct OpenDescriptors {
  std::vector<bool> open;  // by number
  int standard_number_takers = 0;
  std::array<bool, kStandardStreams> placeholders{};

  void close_placeholders() {
    for (int fd = 0; fd < kStandardStreams; ++fd) {
      if (std::exchange(placeholders[fd], false)) close_now(fd);
    }
  }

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
    standard_number_takers = 0;
    close_placeholders();
  }
};

using Descriptors = ProcessState<OpenDescriptors>;

}  // namespace

Descriptor::Descriptor(int result, const char* operation)
    : fd_(checked(above_standard_streams(result), operation)) {
  Descriptors()->add_or_close(fd_);
}

Descriptor Descriptor::open_between_forks(const std::function<int()>& open) {
  Descriptor made;
  const Descriptors descriptors;
  if (const int fd = above_standard_streams(open()); fd >= 0) made.fd_ = descriptors->add_or_close(fd);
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

StandardNumbersTaken::StandardNumbersTaken() noexcept {
  const Descriptors descriptors;
  ++descriptors->standard_number_takers;
  for (int number = 0; number < kStandardStreams; ++number) {
    if (fcntl(number, F_GETFD) >= 0) continue;
    const int placeholder = open("/", O_PATH | O_CLOEXEC);
    if (placeholder >= kStandardStreams) close_now(placeholder);
    if (placeholder >= 0 && placeholder < kStandardStreams) descriptors->placeholders[placeholder] = true;
  }
}

StandardNumbersTaken::~StandardNumbersTaken() {
  const Descriptors descriptors;
  if (--descriptors->standard_number_takers == 0) descriptors->close_placeholders();
}

bool await_readable(int fd, Clock::duration timeout) noexcept {
  pollfd watched{.fd = fd, .events = POLLIN};
  const timespec left = to_timespec(std::max(timeout, Clock::duration::zero()));
  return ppoll(&watched, 1, &left, nullptr) > 0;
}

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
