#pragma once

#include <cstddef>
#include <utility>

#include "dapl/base/descriptor.h"

namespace dapl::soft {

// Owns zero-filled pages, which take up memory only once they are touched.
class Mapping {
 public:
  static Mapping anonymous(size_t size);
  // Throws unless `file` has that size and is sealed, so that its owner cannot make our accesses fault.
  static Mapping shared(const Descriptor& file, size_t size);

  Mapping(Mapping&& other) noexcept : start_(std::exchange(other.start_, nullptr)), size_(other.size_) {}
  ~Mapping();

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }

 private:
  Mapping(size_t size, int flags, int fd);

  void* start_;
  size_t size_;
};

// With strict overcommit the kernel accounts for a shared page when it is first touched, and raises SIGBUS if
// it cannot. Shared memory must then be reserved when it is made, and never be given back.
bool overcommit_is_strict();

// A file of fixed size with no name in any file system.
Descriptor sealed_memory(size_t size, bool reserved);

}  // namespace dapl::soft
