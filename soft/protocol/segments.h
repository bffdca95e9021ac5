// Moving bytes out of and into a consumer's scatter lists. Keys are checked by the callers.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "dapl/seam/device.h"
#include "soft/protocol/channel.h"

namespace dapl::soft {

inline constexpr uint32_t kMaxSegments = 32;

// Consumers watch the end of a transfer, so this many bytes land after all the others.
inline constexpr uint32_t kTailSize = 8;

inline std::byte* start_of(const DAT_LMR_TRIPLET& segment) {
  return reinterpret_cast<std::byte*>(segment.virtual_address);
}

inline DAT_LMR_TRIPLET segment_at(const void* start, uint32_t length) {
  return {reinterpret_cast<uintptr_t>(start), length, 0};
}

template <size_t Size, class... To>
[[gnu::always_inline]] inline void copy_piece(const std::byte* from, size_t offset, To*... to) {
  std::array<std::byte, Size> piece;
  std::memcpy(piece.data(), from + offset, Size);
  (std::memcpy(to + offset, piece.data(), Size), ...);
}

// memcpy to one place or several, without the call for the sizes that latency is about. The pieces overlap.
template <class... To>
[[gnu::always_inline]] inline void copy_to_each(const std::byte* from, size_t size, To*... to) {
  if (size >= 16 && size <= 48) {
    copy_piece<16>(from, 0, to...);
    copy_piece<16>(from, (size - 16) / 2, to...);
    copy_piece<16>(from, size - 16, to...);
  } else if (size >= 8 && size < 16) {
    copy_piece<8>(from, 0, to...);
    copy_piece<8>(from, size - 8, to...);
  } else if (size != 0) {
    (std::memcpy(to, from, size), ...);
  }
}

[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, size_t size) {
  copy_to_each(static_cast<const std::byte*>(from), size, static_cast<std::byte*>(to));
}

template <class Word>
uint32_t store_word(std::byte* to, const std::byte* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
  return sizeof word;
}

// In ascending order, and each aligned word indivisibly.
void store_in_order(std::byte* to, const std::byte* from, uint32_t size);

// Lands a whole transfer that lies in one piece at both ends.
inline void place(std::byte* to, const std::byte* from, uint32_t size) {
  const uint32_t body = size - std::min(size, kTailSize);
  copy_bytes(to, from, body);
  if (size >= kTailSize && reinterpret_cast<uintptr_t>(to + body) % kTailSize == 0) [[likely]] {
    store_word<uint64_t>(to + body, from + body);
  } else {
    store_in_order(to + body, from + body, size - body);
  }
}

// A byte range of a scatter list, as the kernel and the channels take it.
class Slice {
 public:
  void assign(Segments segments, uint32_t offset, uint32_t size) {
    count_ = 0;
    for (const DAT_LMR_TRIPLET* segment = segments.data(); size != 0; ++segment) {
      const uint32_t skipped = std::min(offset, segment->segment_length);
      const uint32_t taken = std::min(size, segment->segment_length - skipped);
      if (taken != 0) pieces_[count_++] = {start_of(*segment) + skipped, taken};
      offset -= skipped;
      size -= taken;
    }
  }
  void assign(const void* start, uint32_t size) {
    pieces_[0] = {const_cast<void*>(start), size};
    count_ = 1;
  }

  Pieces pieces() const { return {pieces_.data(), count_}; }

 private:
  size_t count_ = 0;
  std::array<iovec, kMaxSegments> pieces_;
};

// One transfer on its way from a channel into memory. The body goes straight to its place; the tail is held
// back until all has come, and then stored once.
class Placement {
 public:
  // `segments` must hold `length` bytes, and stay in place until the transfer has landed.
  void begin(Segments segments, uint32_t length) {
    segments_ = segments;
    segment_ = segments.data();
    offset_ = 0;
    length_ = left_ = length;
    tail_size_ = std::min(length, kTailSize);
  }

  // Takes up to `size` bytes, at most left(), and returns how many there were.
  uint32_t take(FrameChannel& channel, uint32_t size);

  uint32_t left() const { return left_; }

 private:
  std::span<std::byte> room();

  Segments segments_;
  const DAT_LMR_TRIPLET* segment_ = nullptr;
  uint32_t offset_ = 0;  // within `segment_`
  uint32_t length_ = 0;
  uint32_t left_ = 0;
  uint32_t tail_size_ = 0;
  std::array<std::byte, kTailSize> tail_{};
};

}  // namespace dapl::soft
