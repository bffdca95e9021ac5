// The parts of a work request that sends and receives have in common: its id and its segments.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "dapl/seam/device.h"

namespace dapl::verbs {

enum class WorkKind : uint8_t {
  Request,
  Receive,
  SharedReceive,
  Internal,  // a request of our own, of which the core knows nothing
};

// The id of a work request, which comes back in its completion. It is the address of the queue pair, or of
// the SharedReceive, with the kind in bits 0 and 1. On the send queue, bits 2 to 5 count the unsignalled
// requests that came just before this one, for which its completion stands too.
class WorkId {
 public:
  static constexpr uint32_t kMostUnsignalled = 15;

  explicit WorkId(uint64_t value) : value_(value) {}
  WorkId(const void* owner, WorkKind kind, uint32_t unsignalled = 0)
      : value_(reinterpret_cast<uintptr_t>(owner) + static_cast<uint64_t>(kind) + 4 * uint64_t{unsignalled}) {
  }

  uint64_t value() const { return value_; }
  WorkKind kind() const { return static_cast<WorkKind>(value_ % 4); }
  // Of this kind, and standing for no other request.
  bool is_just(WorkKind kind) const { return value_ % kAlignment == static_cast<uint64_t>(kind); }
  uint32_t unsignalled() const { return value_ % kAlignment / 4; }
  void* queue_pair() const { return reinterpret_cast<void*>(value_ - value_ % kAlignment); }
  SharedReceive* shared_receive() const { return reinterpret_cast<SharedReceive*>(value_ - value_ % 4); }

 private:
  static constexpr uint64_t kAlignment = uint64_t{4} * (kMostUnsignalled + 1);
  static_assert(kCacheLine % kAlignment == 0, "queue pairs are CacheAligned");

  uint64_t value_;
};

// Soft-RoCE hands over the kernel's flag for an invalidation, which here has another meaning.
inline constexpr unsigned kSoftRoceWithInvalidate = IBV_WC_IP_CSUM_OK;
// The flags of a receive that took more than a plain send.
inline constexpr unsigned kRareArrival = IBV_WC_WITH_IMM | IBV_WC_WITH_INV | kSoftRoceWithInvalidate;

// A refused post gives an errno, minus an errno, or -1 with errno set, depending on the driver.
inline int errno_of_post(int result) { return result == -1 && errno != 0 ? errno : std::abs(result); }

static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(ibv_sge) &&
              offsetof(DAT_LMR_TRIPLET, segment_length) == offsetof(ibv_sge, length) &&
              offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(ibv_sge, lkey));

inline std::span<const ibv_sge> segments_of(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<size_t>(request.num_sge)};
}

inline size_t length_of(const ibv_send_wr& request) {
  size_t length = 0;
  for (const ibv_sge& segment : segments_of(request)) length += segment.length;
  return length;
}

// Copies the data of an inline request into `buffer`, and gives the one segment that stands for it.
inline ibv_sge gather(const ibv_send_wr& request, std::byte* buffer) {
  ibv_sge gathered{.addr = reinterpret_cast<uintptr_t>(buffer)};
  for (const ibv_sge& segment : segments_of(request)) {
    std::memcpy(buffer + gathered.length, reinterpret_cast<const void*>(segment.addr), segment.length);
    gathered.length += segment.length;
  }
  return gathered;
}

// Puts a consumer's segments into work requests, leaving out the empty ones: Mellanox adapters take a length
// of 0 for 2 GiB, and one in the middle of a list crashes the kernel in siw.
class SegmentPacker {
 public:
  // siw cannot take an empty list either, and gets one empty segment.
  SegmentPacker(uint32_t most_segments, bool never_empty)
      : packed_(most_segments), never_empty_(never_empty) {}

  // The list is valid during the post, and until the next call.
  template <class WorkRequest>
  void fill(WorkRequest& request, Segments segments) noexcept {
    if (segments.size() == 1 && segments[0].segment_length != 0) [[likely]] {
      // Drivers only read the list.
      request.sg_list = reinterpret_cast<ibv_sge*>(const_cast<DAT_LMR_TRIPLET*>(segments.data()));
      request.num_sge = 1;
    } else {
      request.num_sge = pack(segments);
      request.sg_list = request.num_sge != 0 ? packed_.data() : nullptr;
    }
  }

 private:
  [[gnu::noinline]] int pack(Segments segments) noexcept {
    assert(!packed_.empty() && segments.size() <= packed_.size());
    int count = 0;
    for (const DAT_LMR_TRIPLET& segment : segments) {
      if (segment.segment_length != 0)
        packed_[count++] = {segment.virtual_address, segment.segment_length, segment.lmr_context};
    }
    if (count == 0 && never_empty_) packed_[count++] = {};
    return count;
  }

  std::vector<ibv_sge, CacheAlignedAllocator<ibv_sge>> packed_;
  bool never_empty_;
};

}  // namespace dapl::verbs
