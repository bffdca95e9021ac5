#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "dapl/seam/device.h"

namespace dapl::soft {

// A fixed-depth queue of posted work. Each record is followed by room for its segments or inline data.
template <class Record>
class Fifo {
 public:
  Fifo(uint32_t depth, size_t trailer_size)
      : stride_(sizeof(Record) + trailer_size),
        depth_(depth),
        storage_(static_cast<std::byte*>(allocate_cache_lines(depth * stride_))) {}

  uint32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == depth_; }

  Record& operator[](uint32_t position) const { return *std::launder(static_cast<Record*>(place(position))); }
  Record& front() const { return (*this)[0]; }

  Record& push() {
    assert(!full());
    return *new (place(size_++)) Record;
  }
  // An empty queue starts again from the first record, so that a deep one stays small while lightly used.
  void pop() {
    assert(!empty());
    if (--size_ == 0 || ++head_ == depth_) head_ = 0;
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const { free_cache_lines(memory); }
  };

  void* place(uint32_t position) const {
    const uint32_t index = head_ + position;
    return &storage_[(index < depth_ ? index : index - depth_) * stride_];
  }

  size_t stride_;
  uint32_t depth_;
  uint32_t head_ = 0;
  uint32_t size_ = 0;
  std::unique_ptr<std::byte[], Free> storage_;
};

// The segments that follow a record in its Fifo.
template <class Record>
struct WithTrailer {
  static constexpr size_t trailer_size(uint32_t segments) { return segments * sizeof(DAT_LMR_TRIPLET); }

  void* trailer() { return static_cast<Record*>(this) + 1; }
  Segments segments() { return {static_cast<const DAT_LMR_TRIPLET*>(trailer()), segment_count}; }
  void set_segments(Segments segments) {
    segment_count = segments.size();
    auto* to = static_cast<DAT_LMR_TRIPLET*>(trailer());
    if (segments.size() == 1) [[likely]] {
      *to = segments[0];
    } else {
      std::copy(segments.begin(), segments.end(), to);
    }
  }

  uint32_t segment_count;
};

}  // namespace dapl::soft
