#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace dapl::soft {

// Copies large payloads into a ring, in whichever of two ways is quicker between this pair of processors.
//
// Where the reader shares a cache with the writer, plain stores are best. Where it is on another die or
// socket, each line would have to be fetched from its cache and then sent back, and stores that bypass the
// caches are twice as fast. Threads move, and a virtual machine does not tell where they are, so this times
// its copies and now and then tries the other way.
class BulkCopier {
 public:
  static constexpr size_t kLeastSize = 16U << 10;

  void copy(std::byte* to, const std::byte* from, size_t size) noexcept;

#ifdef __SSE2__
 private:
  uint32_t copies_ = 0;
  bool bypassing_ = false;
  // Nanoseconds for kLeastSize bytes, plain and bypassing; 0 until tried.
  std::array<uint32_t, 2> cost_{};
#endif
};

}  // namespace dapl::soft
