#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

template <class Word>
bool fits(std::span<std::byte> room) {
  return room.size() >= sizeof(Word) && reinterpret_cast<uintptr_t>(room.data()) % sizeof(Word) == 0;
}

template <class Word>
uint32_t store(std::byte* to, const std::byte* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
  return sizeof word;
}

uint32_t store_widest(std::span<std::byte> room, const std::byte* from) {
  if (fits<uint64_t>(room)) return store<uint64_t>(room.data(), from);
  if (fits<uint32_t>(room)) return store<uint32_t>(room.data(), from);
  if (fits<uint16_t>(room)) return store<uint16_t>(room.data(), from);
  return store<uint8_t>(room.data(), from);
}

}  // namespace

inline std::span<std::byte> Landing::room() {
  for (; offset_ == segment_->segment_length; ++segment_) offset_ = 0;
  return {start_of(*segment_) + offset_, segment_->segment_length - offset_};
}

// In ascending order, and each aligned word indivisibly.
inline void Landing::store_tail() {
  for (uint32_t stored = 0; stored < tail_size_;) {
    const std::span<std::byte> to = room();
    const uint32_t size =
        store_widest(to.first(std::min<size_t>(to.size(), tail_size_ - stored)), &tail_[stored]);
    stored += size;
    offset_ += size;
  }
}

uint32_t Landing::take(Channel& channel, uint32_t size) {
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
    if (left_ == 0) store_tail();
  }
  return taken;
}

}  // namespace dapl::soft
