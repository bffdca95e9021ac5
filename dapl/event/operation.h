// Posted operations, from the post until the consumer has seen the completion. Guarded by the endpoint's
// lane.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "dapl/base/cpu.h"
#include "dapl/event/entry.h"
#include "dapl/object/arguments.h"
#include "dapl/seam/device.h"

namespace dapl {

class OperationQueue;

// Counts the receives that an endpoint has taken from a shared queue and the consumer has yet to see.
class SharedReceiveHolder {
 public:
  virtual void receive_seen() noexcept = 0;

 protected:
  ~SharedReceiveHolder() = default;
};

// The record of one posted operation. It leaves its queue for an EVD when it completes, and returns when the
// consumer has seen it; so the depth of a queue bounds its events too.
//
// Its address is a SharedReceive, whose low three bits a device may borrow.
struct alignas(8) Operation : EvdEntry {
  static constexpr uint8_t kRareKind = 0x80;  // its event is more than describe() makes
  static_assert((kCompletionFlags & kRareKind) == 0);

  uint8_t status = DAT_DTO_SUCCESS;
  uint8_t kind = DAT_DTO_SEND;  // DAT_DTOS or DAT_IB_DTOS
  uint8_t flags = 0;            // of a request: DAT_COMPLETION_FLAGS, and kRareKind
  Operation* next = nullptr;    // in the queue's circle
  OperationQueue* queue = nullptr;
  DAT_EP_HANDLE endpoint = DAT_HANDLE_NULL;
  DAT_CONTEXT cookie{};
  uint32_t length = 0;
  uint32_t value = 0;                     // a receive's immediate or invalidated key; a bind's number
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;   // of a bind
  SharedReceiveHolder* holder = nullptr;  // of a shared receive, once it has been filled

  bool suppressed() const { return (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0; }
  bool has_plain_event() const { return (flags & (DAT_COMPLETION_SUPPRESS_FLAG | kRareKind)) == 0; }

  // The event of a send, a receive or an RDMA transfer.
  void describe(DAT_EVENT& event, DAT_DTO_COMPLETION_STATUS outcome, uint32_t bytes) const noexcept {
    DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    data.operation = static_cast<DAT_DTOS>(kind);
    data.ep_handle = endpoint;
    data.user_cookie = cookie;
    data.status = outcome;
    data.transfered_length = bytes;
    data.rmr_context = 0;
    event.event_number = DAT_DTO_COMPLETION_EVENT;
  }
  // Makes any operation's event, and gives the record back to its queue.
  inline void turn_into(DAT_EVENT& event) noexcept;

 private:
  void add_rare_details(DAT_EVENT& event) const noexcept;
};

// The records of one work queue that are not on an EVD. They form a circle: the posted ones, oldest first,
// then at least one that is vacant. Posting moves one pointer along it. A completion unlinks the oldest
// record, and it is linked in again, as the last vacant one, when the consumer has seen it. The circle takes
// in a new record only when it is full, so an unused depth costs no time or pages.
class OperationQueue {
 public:
  using Block = std::vector<Operation, CacheAlignedAllocator<Operation>>;  // its capacity counts

  // A shared receive queue has no endpoint.
  explicit OperationQueue(DAT_EP_HANDLE endpoint) noexcept;
  OperationQueue(const OperationQueue&) = delete;
  OperationQueue& operator=(const OperationQueue&) = delete;

  // Depth is added in two steps, so that a caller can allocate before it commits.
  Block prepare(uint32_t count);
  void add(Block block) noexcept;
  // Takes all depth away.
  void clear() noexcept;

  // False if the whole depth is in use.
  bool make_room() noexcept { return has_room() || grow(); }
  bool has_room() const { return first_vacant_ != last_vacant_; }
  Operation& append() {
    assert(has_room());
    return *std::exchange(first_vacant_, first_vacant_->next);
  }
  // The device has refused it.
  const Operation& withdraw_newest() noexcept;

  bool idle() const { return last_vacant_->next == first_vacant_; }
  const Operation& oldest() const {
    assert(!idle());
    return *last_vacant_->next;
  }
  // Makes it vacant without its ever leaving the circle.
  const Operation& retire_oldest() {
    assert(!idle());
    return *(last_vacant_ = last_vacant_->next);
  }
  Operation& pop_oldest() {
    assert(!idle());
    return *std::exchange(last_vacant_->next, last_vacant_->next->next);
  }
  void give_back(Operation& operation) {
    assert(operation.queue == this);
    operation.form = EvdEntry::Form::Unqueued;
    operation.next = std::exchange(last_vacant_->next, &operation);
    last_vacant_ = &operation;
  }

  struct Totals {
    uint32_t count = 0;
    uint32_t suppressed = 0;
    uint64_t bytes = 0;
  };
  // Adds up the oldest posted operations.
  Totals survey(uint32_t most) const;
  // The records that are on an EVD.
  uint32_t unread();

  template <class Visit>
  void for_each_record(Visit visit) {
    visit(spare_);
    for (Block& block : blocks_) {
      for (Operation& operation : block) visit(operation);
    }
  }

 private:
  [[gnu::cold]] bool grow() noexcept;
  void enrol(Operation& operation) noexcept;

  Operation* first_vacant_;  // the next to be posted
  Operation* last_vacant_;   // the oldest posted one follows it
  const DAT_EP_HANDLE endpoint_;
  std::vector<Block> blocks_;
  Operation spare_;  // beyond the depth, because one is always vacant
};

inline void Operation::turn_into(DAT_EVENT& event) noexcept {
  describe(event, static_cast<DAT_DTO_COMPLETION_STATUS>(status), length);
  if (kind > DAT_DTO_RECEIVE || holder != nullptr) [[unlikely]] {
    add_rare_details(event);
  }
  queue->give_back(*this);
}

// For the log.
const char* operation_name(uint8_t kind);
const char* status_text(uint8_t status);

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
