// Posted operations, from the post until the consumer has seen the completion. Guarded by the endpoint's
// lane.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "dapl/base/cpu.h"
#include "dapl/event/entry.h"
#include "dapl/object/arguments.h"
#include "dapl/seam/device.h"

namespace dapl {

class OperationQueue;

// The record of one posted operation. It leaves its queue for an EVD when it completes, and is used again
// once the consumer has seen it. On a 64-bit processor it fills 64 bytes, so that it lies in one cache line.
//
// Its address is a SharedReceive, whose low three bits a device may borrow.
struct alignas(16) Operation : EvdEntry {
  uint8_t status = DAT_DTO_SUCCESS;
  uint8_t kind = DAT_DTO_SEND;  // DAT_DTOS or DAT_IB_DTOS
  uint8_t flags = 0;            // of a request: DAT_COMPLETION_FLAGS
  uint32_t length = 0;
  DAT_CONTEXT cookie{};
  OperationQueue* queue = nullptr;  // which counts it while it is unread
  DAT_EP_HANDLE endpoint = DAT_HANDLE_NULL;
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;  // of a bind
  bool borrowed = false;                 // it goes back to the pool of `queue`, which does not keep it
  uint32_t value = 0;                    // a receive's immediate or invalidated key; a bind's number

  bool suppressed() const { return (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0; }
  // A send, a write, a read or a receive, whose event has only the usual fields.
  bool is_basic() const { return kind <= DAT_DTO_RECEIVE; }
  // Adds what the event of any other kind has.
  void describe_extras(DAT_EVENT& event) const noexcept;
};

inline void describe_transfer(DAT_EVENT& event, DAT_EVD_HANDLE evd, DAT_EP_HANDLE endpoint,
                              DAT_CONTEXT cookie, Status status, uint32_t length, uint32_t kind) noexcept {
  DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
  event.event_number = DAT_DTO_COMPLETION_EVENT;
  event.evd_handle = evd;
  data.ep_handle = endpoint;
  data.user_cookie.as_64 = cookie.as_64;
  data.status = status;
  data.transfered_length = length;
  data.operation = static_cast<DAT_DTOS>(kind);
  data.rmr_context = 0;
}

// The memory for the records of all the queues that complete on one EVD, or of one SRQ. It grows with the
// operations that are really outstanding, not with the depths that endpoints declare.
class OperationPool {
 public:
  OperationPool() = default;
  OperationPool(const OperationPool&) = delete;
  OperationPool& operator=(const OperationPool&) = delete;

  uint32_t in_use() const { return in_use_; }
  // Afterwards this many records can be in use without an allocation. Their memory is not touched until then.
  void reserve(size_t count);

  bool has_spare() const { return spare_ != nullptr; }
  // False if memory has run out.
  bool make_spare() noexcept { return has_spare() || grow(); }
  Operation& take() {
    assert(has_spare());
    Operation& operation = *spare_;
    spare_ = static_cast<Operation*>(operation.next);
    ++in_use_;
    return operation;
  }
  void give_back(Operation& operation) {
    operation.next = spare_;
    spare_ = &operation;
    --in_use_;
  }

 private:
  [[gnu::cold]] bool grow() noexcept;

  Operation* spare_ = nullptr;
  uint32_t in_use_ = 0;
  size_t capacity_ = 0;
  size_t first_unfilled_ = 0;
  std::vector<std::vector<Operation, CacheAlignedAllocator<Operation>>>
      blocks_;  // never beyond their capacity
};

// An endpoint's requests, or its receives. It takes records from its pool as it needs them, up to its depth,
// and keeps them. The one that was freed last is used first, since it is still in the cache. A record stays
// in use until the consumer has seen its completion, so the depth bounds the queue's events too.
class OperationQueue {
 public:
  // While it has no records. Without a depth it needs no pool.
  void configure(OperationPool* pool, uint32_t depth, DAT_EP_HANDLE endpoint) noexcept;
  // Gives a batch of spare records back to the pool. True if there are more.
  bool return_spares() noexcept;
  OperationPool* pool() const { return pool_; }

  bool has_room() const { return spare_ != nullptr; }
  // False if the whole depth is in use, or if memory has run out.
  bool make_room() noexcept { return has_room() || grow(); }
  Operation& append() {
    assert(has_room());
    Operation& operation = *spare_;
    spare_ = static_cast<Operation*>(operation.next);
    posted_.push_back(operation);
    return operation;
  }
  // The device has refused it. Release it next.
  Operation& withdraw_newest() noexcept;

  bool idle() const { return posted_.empty(); }
  uint32_t posted() const { return posted_.size(); }
  const Operation& oldest() const { return static_cast<const Operation&>(posted_.front()); }
  Operation& pop_oldest() { return static_cast<Operation&>(posted_.pop_front()); }
  // For a record that is not borrowed.
  void release(Operation& operation) {
    assert(operation.queue == this && !operation.borrowed);
    operation.next = spare_;
    spare_ = &operation;
  }

  // Releases the oldest ones together.
  void release_oldest(uint32_t count) {
    auto* const first = static_cast<Operation*>(&posted_.front());
    posted_.pop_front(count).next = spare_;
    spare_ = first;
  }

  // The completions that are on an EVD, which does the counting.
  uint32_t unread() const { return unread_; }
  void count_unread(int change) { unread_ += change; }

  struct Totals {
    uint32_t count = 0;
    uint32_t suppressed = 0;
    uint64_t bytes = 0;
  };
  // Adds up the oldest posted operations.
  Totals survey(uint32_t most) const;

 private:
  [[gnu::cold]] bool grow() noexcept;

  [[no_unique_address]] EntryList posted_;
  uint32_t unread_ = 0;
  Operation* spare_ = nullptr;
  OperationPool* pool_ = nullptr;
  DAT_EP_HANDLE endpoint_ = DAT_HANDLE_NULL;
  uint32_t room_to_grow_ = 0;
};

// For the log.
const char* operation_name(uint8_t kind);
const char* status_text(uint8_t status);

// Whether a scatter list is a single segment that is not empty.
inline bool is_one_segment(DAT_COUNT count, const DAT_LMR_TRIPLET* segments) {
  return count == 1 && segments != nullptr && segments->segment_length != 0;
}

// Adds up a scatter list. DAT_SUCCESS, or why it cannot be posted; the count is argument 2 and the list 3.
// Every queue takes one segment.
inline DAT_RETURN measure(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, uint32_t most_segments,
                          uint64_t& length) {
  if (count != 1 && static_cast<uint32_t>(count) > most_segments) [[unlikely]] {
    return invalid_argument(2);
  }
  length = 0;
  if (count == 0) return DAT_SUCCESS;
  if (segments == nullptr) [[unlikely]] {
    return invalid_argument(3);
  }
  length = segments[0].segment_length;
  for (DAT_COUNT i = 1; i < count; ++i) length += segments[i].segment_length;
  return DAT_SUCCESS;
}

}  // namespace dapl
