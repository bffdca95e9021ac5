#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "dapl/seam/device.h"

namespace dapl::soft {

// A fixed-depth queue of posted work. Each record is followed by room for its segments or inline data.
template <class Record>
class Fifo {
 public:
  Fifo(uint32_t depth, size_t trailer_size)
      : stride_(sizeof(Record) + trailer_size),
        depth_(depth),
        storage_(static_cast<std::byte*>(allocate_cache_lines(depth * stride_))),
        head_(storage_.get()),
        tail_(head_),
        end_(head_ + depth * stride_) {}

  uint32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == depth_; }

  Record& operator[](uint32_t position) const {
    const size_t offset = position * stride_;
    const size_t before_end = end_ - head_;
    return at(offset < before_end ? head_ + offset : storage_.get() + (offset - before_end));
  }
  Record& front() const { return at(head_); }

  Record& push() {
    assert(!full());
    ++size_;
    return *new (std::exchange(tail_, after(tail_))) Record;
  }
  // An empty queue starts again from the first record, so that a deep one stays small while lightly used.
  void pop() {
    assert(!empty());
    if (--size_ == 0) {
      head_ = tail_ = storage_.get();
    } else {
      head_ = after(head_);
    }
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const { free_cache_lines(memory); }
  };

  static Record& at(std::byte* place) { return *std::launder(reinterpret_cast<Record*>(place)); }
  std::byte* after(std::byte* place) const {
    return place + stride_ != end_ ? place + stride_ : storage_.get();
  }

  size_t stride_;
  uint32_t depth_;
  uint32_t size_ = 0;
  std::unique_ptr<std::byte[], Free> storage_;
  std::byte* head_;
  std::byte* tail_;
  std::byte* end_;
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
