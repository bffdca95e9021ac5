#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

template <class Word>
bool fits(const std::byte* to, uint32_t size) {
  return size >= sizeof(Word) && reinterpret_cast<uintptr_t>(to) % sizeof(Word) == 0;
}

uint32_t store_widest(std::byte* to, const std::byte* from, uint32_t size) {
  if (fits<uint64_t>(to, size)) return store_word<uint64_t>(to, from);
  if (fits<uint32_t>(to, size)) return store_word<uint32_t>(to, from);
  if (fits<uint16_t>(to, size)) return store_word<uint16_t>(to, from);
  return store_word<uint8_t>(to, from);
}

// Stores the last bytes of a transfer of `length` bytes.
void store_tail(Segments segments, uint32_t length, const std::byte* tail) {
  const uint32_t size = std::min(length, kTailSize);
  Slice places;
  places.assign(segments, length - size, size);
  for (const iovec& piece : places.pieces()) {
    store_in_order(static_cast<std::byte*>(piece.iov_base), tail, piece.iov_len);
    tail += piece.iov_len;
  }
}

}  // namespace

void store_in_order(std::byte* to, const std::byte* from, uint32_t size) {
  for (uint32_t stored = 0; stored < size;) stored += store_widest(to + stored, from + stored, size - stored);
}

inline std::span<std::byte> Placement::room() {
  for (; offset_ == segment_->segment_length; ++segment_) offset_ = 0;
  return {start_of(*segment_) + offset_, segment_->segment_length - offset_};
}

uint32_t Placement::take(FrameChannel& channel, uint32_t size) {
  uint32_t taken = 0;
  while (taken < size) {
    uint32_t count = 0;
    if (left_ > tail_size_) {
      const std::span<std::byte> to = room();
      count = channel.read(to.data(), std::min<size_t>({to.size(), size - taken, left_ - tail_size_}));
      offset_ += count;
    } else {
      count = channel.read(&tail_[tail_size_ - left_], size - taken);
    }
    if (count == 0) break;
    taken += count;
    left_ -= count;
    if (left_ == 0) store_tail(segments_, length_, tail_.data());
  }
  return taken;
}

}  // namespace dapl::soft
