// One direction of a shared-memory connection: one writer, one reader, no lock.
//
// A frame takes one slot of 64 bytes, which also holds its ready mark and a small payload, so a small message
// crosses between cores in a single cache line. Larger payloads lie in a byte ring beside the slots, at
// places that both sides work out from the sizes. Either side may scribble on all of it: the reader copies a
// header before looking at it, and no address is ever computed from a position in shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "soft/protocol/sanitizer_order.h"
#include "soft/protocol/segments.h"
#include "soft/shm/bulk_copier.h"
#include "soft/shm/poller_table.h"

namespace dapl::soft {

struct Ring {
  static constexpr uint32_t kSlots = 256;
  static constexpr uint32_t kSlotSize = 64;
  static constexpr uint32_t kDataSize = 256U << 10;
  static constexpr uint32_t kMaxPayload = kDataSize / 8;
  static constexpr uint32_t kSlotPayload = 40;

  // What a slot holds in place of a payload that is in the byte ring.
  struct Sizes {
    uint32_t size;
    uint32_t length;
    uint32_t value;
  };

  struct alignas(kSlotSize) Slot {
    static constexpr uint16_t kInByteRing = UINT16_MAX;

    FrameType type;
    uint8_t flags;
    uint16_t size;  // of `payload`, which is then a whole transfer; or kInByteRing
    uint32_t acknowledged;
    uint32_t key;
    SharedWord mark;  // the number of frames up to and including this one
    uint64_t address;
    std::array<std::byte, kSlotPayload> payload;
  };
  static_assert(sizeof(Slot) == kSlotSize);

  // Running totals, which wrap.
  struct Position {
    uint32_t slots;
    uint32_t bytes;

    bool operator==(const Position&) const = default;

    // Moves past a payload in the byte ring, and returns its offset.
    uint32_t pass(uint32_t size) {
      if (bytes % kDataSize + size > kDataSize) bytes += kDataSize - bytes % kDataSize;
      const uint32_t offset = bytes % kDataSize;
      bytes += (size + kSlotSize - 1) / kSlotSize * kSlotSize;
      return offset;
    }
  };

  // Written by the reader after each batch. The writer looks only when it has to, so that the line mostly
  // stays in the reader's cache.
  struct alignas(kSharedLine) ConsumerIndex {
    SharedWord slots;
    SharedWord bytes;
    SharedWord acknowledged;
    SharedWord error_status;  // of the writer's oldest request, if that ended the connection
  };

  // Shortly before the wrap, as kFirstCount is. A mark of 0 must not be due before its slot has been used.
  static constexpr Position kStart{0U - 2 * kSlots, 0U - kDataSize};

  // In fresh memory, before either side uses it.
  void prepare() {
    index.slots = kStart.slots;
    index.bytes = kStart.bytes;
    index.acknowledged = kFirstCount;
  }

  ConsumerIndex index;
  alignas(kSharedLine) std::array<Slot, kSlots> slots;
  std::array<std::byte, kDataSize> data;
};

// Takes ownership of a cache line soon to be written, so that the write need not wait for the reader's cache.
inline void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));  // the builtin needs -mprfchw for this
#else
  __builtin_prefetch(line, 1);
#endif
}

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : slot_(&ring.slots[Ring::kStart.slots % Ring::kSlots]), ring_(ring) {}

  // False if there is no room. The last free slot is kept for a request for an acknowledgement, which is how
  // a writer that is out of room asks to be woken.
  bool write(const Frame& frame, Pieces payload) {
    const bool in_slot = frame.size <= Ring::kSlotPayload && frame.size == frame.length && frame.value == 0;
    Ring::Position after{position_.slots + 1, position_.bytes};
    const uint32_t offset = in_slot ? 0 : after.pass(frame.size);
    if (!fits(after, Ring::kSlots - 1)) [[unlikely]] {
      read_index();
      if (!fits(after, frame.flags == Frame::kAckRequest ? Ring::kSlots : Ring::kSlots - 1)) return false;
    }

    Ring::Slot& slot = *slot_;
    std::byte* to = in_slot ? slot.payload.data() : &ring_.data[offset];
    for (const iovec& piece : payload) {
      if (piece.iov_len < BulkCopier::kLeastSize) [[likely]] {
        copy_bytes(to, piece.iov_base, piece.iov_len);
      } else {
        bulk_copier_.copy(to, static_cast<const std::byte*>(piece.iov_base), piece.iov_len);
      }
      to += piece.iov_len;
    }
    if (!in_slot) {
      const Ring::Sizes sizes{frame.size, frame.length, frame.value};
      std::memcpy(slot.payload.data(), &sizes, sizeof sizes);
    }
    position_.bytes = after.bytes;
    commit(frame, in_slot ? frame.size : Ring::Slot::kInByteRing);
    return true;
  }

  // The fast path, for a whole transfer of up to kSlotPayload bytes, which the caller puts in the slot.
  bool has_free_slot() const { return position_.slots - taken_.slots < Ring::kSlots - 1; }
  std::byte* slot_payload() const { return slot_->payload.data(); }
  void write_small(const Frame& frame) { commit(frame, frame.size); }

  void prefetch_slot(uint32_t ahead) const {
    prefetch_for_writing(&ring_.slots[(position_.slots + ahead) % Ring::kSlots]);
  }

  const Ring::Position& position() const { return position_; }
  // As of the last read_index().
  const Ring::Position& taken() const { return taken_; }
  bool all_taken() const { return taken_.slots == position_.slots; }
  // Returns the reader's acknowledgement, which covers at least the frames taken.
  uint32_t read_index() {
    taken_ = {ring_.index.slots, ring_.index.bytes};
    return acknowledged();
  }
  uint32_t acknowledged() const {
    const uint32_t count = ring_.index.acknowledged;
    sanitizer_order::acquire();
    return count;
  }
  uint32_t error_status() const { return ring_.index.error_status; }

  // The part of the byte ring where the reader has no business, which may wrap.
  std::array<std::span<std::byte>, 2> vacant_bytes() const {
    const std::span<std::byte> data(ring_.data);
    const uint32_t used = std::min(position_.bytes - taken_.bytes, Ring::kDataSize);
    if (used == 0) return {data, {}};
    const uint32_t start = position_.bytes % Ring::kDataSize;
    const uint32_t before_wrap = Ring::kDataSize - std::max(used, start);
    return {data.subspan(start, before_wrap), data.first(Ring::kDataSize - used - before_wrap)};
  }

 private:
  void commit(const Frame& frame, uint16_t size) {
    const uint32_t mark = ++position_.slots;
    Ring::Slot& slot = *std::exchange(slot_, &ring_.slots[mark % Ring::kSlots]);
    slot.type = frame.type;
    slot.flags = frame.flags;
    slot.size = size;
    slot.acknowledged = frame.acknowledged;
    slot.key = frame.key;
    slot.address = frame.address;
    sanitizer_order::release();
    slot.mark.store(mark, std::memory_order_release);
  }
  bool fits(const Ring::Position& after, uint32_t slots) const {
    return after.slots - taken_.slots <= slots && after.bytes - taken_.bytes <= Ring::kDataSize;
  }

  Ring::Slot* slot_;  // the next to be written
  Ring& ring_;
  Ring::Position position_ = Ring::kStart;
  Ring::Position taken_ = Ring::kStart;
  BulkCopier bulk_copier_;
};

class RingReader {
 public:
  explicit RingReader(Ring& ring) : slot_(&ring.slots[Ring::kStart.slots % Ring::kSlots]), ring_(ring) {}

  bool ready() const { return slot_->mark == next_mark_; }

  // Once ready(). Shows the next frame and returns its payload, if that is in the slot; else null.
  const std::byte* peek_small(Frame& frame) const {
    sanitizer_order::acquire();
    const Ring::Slot& slot = *slot_;
    const uint32_t size = __atomic_load_n(&slot.size, __ATOMIC_RELAXED);
    frame = {.type = slot.type,
             .flags = slot.flags,
             .acknowledged = slot.acknowledged,
             .size = size,
             .length = size,
             .key = slot.key,
             .address = slot.address};
    std::atomic_signal_fence(std::memory_order_seq_cst);  // the compiler must not read the slot again
    return size <= Ring::kSlotPayload ? slot.payload.data() : nullptr;
  }
  void skip_slot() { slot_ = &ring_.slots[next_mark_++ % Ring::kSlots]; }

  // Once ready(). Returns the payload, which stays until it is given back; null if the size is impossible.
  const std::byte* take(Frame& frame) {
    before_last_ = position();
    const Ring::Slot& slot = *slot_;
    const std::byte* const small = peek_small(frame);
    skip_slot();
    if (small != nullptr) return small;
    Ring::Sizes sizes{};
    std::memcpy(&sizes, slot.payload.data(), sizeof sizes);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    frame.size = sizes.size;
    frame.length = sizes.length;
    frame.value = sizes.value;
    if (frame.size > Ring::kMaxPayload) return nullptr;
    Ring::Position after = position();
    // The processor's own prefetching takes too long to start for a payload of a few kilobytes.
    const std::byte* const payload = &ring_.data[after.pass(frame.size)];
    bytes_ = after.bytes;
    for (uint32_t i = 0; i < std::min(frame.size, kPrefetched); i += Ring::kSlotSize)
      __builtin_prefetch(payload + i);
    return payload;
  }

  uint32_t bytes_kept() const { return bytes_ - given_back_; }
  // Gives back the room of the frames taken, but for the last one if it is `pending`.
  void give_back(bool pending) {
    const Ring::Position free_up_to = pending ? before_last_ : position();
    given_back_ = free_up_to.bytes;
    ring_.index.bytes.store(free_up_to.bytes, std::memory_order_release);
    ring_.index.slots.store(free_up_to.slots, std::memory_order_release);
  }
  // The same after frames that were all small, and finished with.
  void give_back_slots() { ring_.index.slots.store(next_mark_ - 1, std::memory_order_release); }
  // Makes the index visible before any later load of ours. Two writers that are both out of room each give
  // room back and then look for room, and one of them must find it.
  void fence_index() { ring_.index.slots += 0; }
  void acknowledge(uint32_t count) {
    sanitizer_order::release();
    ring_.index.acknowledged.store(count, std::memory_order_release);
  }
  void set_error_status(uint32_t status) { ring_.index.error_status = status; }

 private:
  static constexpr uint32_t kPrefetched = 4096;

  Ring::Position position() const { return {next_mark_ - 1, bytes_}; }

  const Ring::Slot* slot_;
  uint32_t next_mark_ = Ring::kStart.slots + 1;
  uint32_t bytes_ = Ring::kStart.bytes;
  Ring& ring_;
  Ring::Position before_last_ = Ring::kStart;
  uint32_t given_back_ = Ring::kStart.bytes;
};

}  // namespace dapl::soft
