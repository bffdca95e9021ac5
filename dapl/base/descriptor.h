// Descriptors that a forked child closes at once, so that it cannot hide its parent's death from a peer.
#pragma once

#include <functional>
#include <utility>

#include "dapl/base/clock.h"

namespace dapl {

// Owns a descriptor. Create descriptors close-on-exec. One that has got the number of a closed standard
// stream is moved, or what the program prints would go into it.
class Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of a call such as socket(); throws system_error(operation, errno) if it failed.
  Descriptor(int result, const char* operation);
  // For a socket whose closing a peer must see: no fork can come between `open`, which must not block, and
  // the note of its result. None, with errno set, if that failed.
  static Descriptor open_between_forks(const std::function<int()>& open);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset() noexcept;

 private:
  int fd_ = -1;
};

// A descriptor that a library owns and closes: makes it close-on-exec, non-blocking and closed in a
// forked child. Destroy this before the owner closes it.
class BorrowedDescriptor {
 public:
  explicit BorrowedDescriptor(int fd);
  ~BorrowedDescriptor();
  BorrowedDescriptor(const BorrowedDescriptor&) = delete;
  BorrowedDescriptor& operator=(const BorrowedDescriptor&) = delete;

  int get() const { return fd_; }

 private:
  int fd_;
};

// Occupies the numbers of standard streams that are closed, for a scope in which another library makes
// descriptors. Reading and writing them fail as before.
class StandardNumbersTaken {
 public:
  StandardNumbersTaken() noexcept;
  ~StandardNumbersTaken();
  StandardNumbersTaken(const StandardNumbersTaken&) = delete;
  StandardNumbersTaken& operator=(const StandardNumbersTaken&) = delete;
};

// Sleeps until the descriptor is readable, or a signal or the timeout ends the sleep. True if it is readable.
bool await_readable(int fd, Clock::duration timeout) noexcept;

// A non-blocking eventfd. Setting and clearing it are not cancellation points.
class EventFd {
 public:
  EventFd();

  int descriptor() const { return fd_.get(); }
  void set() const noexcept;
  void clear() const noexcept;

 private:
  Descriptor fd_;
};

}  // namespace dapl
