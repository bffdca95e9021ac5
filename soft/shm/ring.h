// One direction of a shared-memory connection: one writer, one reader, no lock.
//
// A frame takes one cache line, which also holds its ready mark and a small payload, so a small message
// crosses between cores in a single transfer. Larger payloads lie in a byte ring beside the slots, at places
// that both sides work out from the sizes. Either side may scribble on all of it: the reader copies a header
// before looking at it, and no position is ever taken from shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "soft/protocol/segments.h"
#include "soft/shm/bells.h"

namespace dapl::soft {

struct Ring {
  static constexpr uint32_t kSlots = 256;
  static constexpr uint32_t kDataSize = 256U << 10;
  static constexpr uint32_t kMaxPayload = kDataSize / 8;
  static constexpr uint32_t kSlotPayload = 28;

  struct alignas(kCacheLine) Slot {
    Frame frame;
    std::array<std::byte, kSlotPayload> payload;
    std::atomic<uint32_t> mark;  // the number of frames up to and including this one
  };
  static_assert(sizeof(Slot) == kCacheLine);

  // Running totals, which wrap.
  struct alignas(8) Position {
    uint32_t slots;
    uint32_t bytes;

    bool operator==(const Position&) const = default;

    // Moves past one frame, and returns the offset of its payload if that is in the byte ring.
    uint32_t advance(uint32_t size) {
      ++slots;
      if (size <= kSlotPayload) return 0;
      if (bytes % kDataSize + size > kDataSize) bytes += kDataSize - bytes % kDataSize;
      const uint32_t offset = bytes % kDataSize;
      bytes += (size + kCacheLine - 1) / kCacheLine * kCacheLine;
      return offset;
    }
  };

  alignas(2 * kCacheLine) std::atomic<Position> released;  // by the reader, a quarter of a ring at a time
  alignas(2 * kCacheLine) std::array<Slot, kSlots> slots;
  std::array<std::byte, kDataSize> data;
};

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(ring) {}

  // False if there is no room. Ends with a full fence.
  bool write(const Frame& frame, Pieces payload) {
    Ring::Position after = position_;
    const uint32_t offset = after.advance(frame.size);
    if (!fits(after)) {
      released_ = ring_.released;
      blocked_ = !fits(after);
      if (blocked_) return false;
    }
    Ring::Slot& slot = ring_.slots[position_.slots % Ring::kSlots];
    std::byte* to = frame.size <= Ring::kSlotPayload ? slot.payload.data() : &ring_.data[offset];
    for (const iovec& piece : payload) {
      copy_bytes(to, piece.iov_base, piece.iov_len);
      to += piece.iov_len;
    }
    slot.frame = frame;
    slot.mark = after.slots;
    position_ = after;
    return true;
  }

  // Takes ownership of a slot soon to be written, so that the write need not wait for the reader's cache.
  void prefetch(uint32_t ahead) const {
    const Ring::Slot& slot = ring_.slots[(position_.slots + ahead) % Ring::kSlots];
#if defined(__x86_64__)
    asm("prefetchw %0" : : "m"(slot));  // the builtin gives this only with -mprfchw
#else
    __builtin_prefetch(&slot, 1);
#endif
  }

  const Ring::Position& position() const { return position_; }

  // The part of the byte ring that the reader has released, which may wrap.
  std::array<std::span<std::byte>, 2> vacant_bytes() const {
    const std::span<std::byte> data(ring_.data);
    const uint32_t used = std::min(position_.bytes - ring_.released.load().bytes, Ring::kDataSize);
    if (used == 0) return {data, {}};
    const uint32_t start = position_.bytes % Ring::kDataSize;
    const uint32_t before_wrap = Ring::kDataSize - std::max(used, start);
    return {data.subspan(start, before_wrap), data.first(Ring::kDataSize - used - before_wrap)};
  }

  // A write found no room, and the reader has made some since.
  bool unblocked() {
    if (!blocked_ || ring_.released.load() == released_) return false;
    blocked_ = false;
    return true;
  }

 private:
  bool fits(const Ring::Position& after) const {
    return after.slots - released_.slots <= Ring::kSlots && after.bytes - released_.bytes <= Ring::kDataSize;
  }

  Ring& ring_;
  Ring::Position position_{};
  Ring::Position released_{};  // as last seen
  bool blocked_ = false;
};

class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(ring) {}

  bool ready() const { return slot().mark == position_.slots + 1; }

  // Once ready(). Returns the payload, which stays until release(); null if the size is impossible.
  const std::byte* take(Frame& frame) {
    const Ring::Slot& current = slot();
    frame = current.frame;
    std::atomic_signal_fence(std::memory_order_seq_cst);  // the compiler must not read the slot again
    if (frame.size > Ring::kMaxPayload) return nullptr;
    const uint32_t offset = position_.advance(frame.size);
    return frame.size <= Ring::kSlotPayload ? current.payload.data() : &ring_.data[offset];
  }

  // Gives back the room of all frames taken, if that is enough. If so it returns true, after a full fence.
  bool release() {
    if (position_.slots - released_.slots < Ring::kSlots / 4 &&
        position_.bytes - released_.bytes < Ring::kDataSize / 4) {
      return false;
    }
    release_all();
    return true;
  }
  void release_all() { ring_.released = released_ = position_; }

  const Ring::Position& position() const { return position_; }

 private:
  const Ring::Slot& slot() const { return ring_.slots[position_.slots % Ring::kSlots]; }

  Ring& ring_;
  Ring::Position position_{};
  Ring::Position released_{};
};

}  // namespace dapl::soft
