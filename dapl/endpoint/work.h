// The record of a posted operation. It leaves its queue for an EVD when it completes, and returns when the
// consumer has seen it; so the depth of a queue bounds its events too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "dapl/event/entry.h"
#include "dapl/object/arguments.h"

namespace dapl {

inline constexpr uint32_t kCompletionFlags =
    DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;

class WorkQueue;

struct Work : Entry {
  // Laid out as the start of a transfer's event, so that one move copies it.
  struct Tag {
    DAT_EP_HANDLE endpoint;
    DAT_CONTEXT cookie;
  };
  static_assert(sizeof(Tag) == offsetof(DAT_DTO_COMPLETION_EVENT_DATA, status));

  uint8_t status = DAT_DTO_SUCCESS;
  uint8_t operation = DAT_DTO_SEND;  // DAT_DTOS or DAT_IB_DTOS
  uint8_t flags = 0;                 // of a request: DAT_COMPLETION_FLAGS
  bool shared = false;               // belongs to a shared receive queue
  Work* next = nullptr;              // in the queue's circle
  WorkQueue* queue = nullptr;
  Tag tag{};
  uint32_t length = 0;
  uint32_t value = 0;       // of a receive: the immediate, or the invalidated key
  void* subject = nullptr;  // of a bind: the RMR's handle; of a shared receive: the Endpoint that took it

  bool suppressed() const { return (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0; }
  // Whether describe_transfer() alone makes its event, and release() alone retires it.
  bool ordinary() const { return operation <= DAT_DTO_RECEIVE && !shared; }

  void describe_transfer(DAT_EVENT& event) const {
    describe_transfer(event, static_cast<DAT_DTO_COMPLETION_STATUS>(status), operation, length);
  }
  void describe_transfer(DAT_EVENT& event, DAT_DTO_COMPLETION_STATUS outcome, uint8_t kind,
                         uint32_t bytes) const {
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    std::memcpy(&data, &tag, sizeof tag);
    data.status = outcome;
    data.transfered_length = bytes;
    data.operation = static_cast<DAT_DTOS>(kind);
    data.rmr_context = 0;
  }
  inline void release();

  // Makes the event of any operation, and retires it.
  void turn_into(DAT_EVENT& event);
};

// The records that are not on an EVD, in a circle: the posted ones, oldest first, then at least one that is
// vacant. Posting, and retiring in order, each move one pointer. The circle grows only when it is full, so an
// unused depth costs no time or pages.
class WorkQueue {
 public:
  using Block = std::vector<Work>;  // its capacity counts

  // A shared receive queue has no endpoint.
  explicit WorkQueue(DAT_EP_HANDLE endpoint) noexcept;
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // Adds depth in two steps, so that a caller can allocate before it commits.
  Block prepare(uint32_t count);
  void add(Block block) noexcept;
  // Takes all depth away; no record may be posted or on an EVD.
  void clear() noexcept;

  // False if the whole depth is in use.
  bool make_room() noexcept { return has_room() || grow(); }
  bool has_room() const { return vacant_ != retired_; }
  // Needs room.
  Work& append() { return *std::exchange(vacant_, vacant_->next); }
  // The device has refused it.
  const Work& withdraw_newest() noexcept;

  bool idle() const { return retired_->next == vacant_; }
  uint32_t posted() const;
  Work& oldest() const { return *retired_->next; }
  void retire_oldest() { retired_ = retired_->next; }
  // The record is out of the circle until it is given back.
  Work& pop_oldest() { return *std::exchange(retired_->next, retired_->next->next); }
  void give_back(Work& work) {
    work.form = Entry::Form::Unqueued;
    work.next = std::exchange(retired_->next, &work);
    retired_ = &work;
  }

  template <class Visit>
  void for_each_record(Visit visit) {
    visit(first_);
    for (Block& block : blocks_) {
      for (Work& work : block) visit(work);
    }
  }

 private:
  [[gnu::cold]] bool grow() noexcept;
  void enrol(Work& work) noexcept;

  Work* vacant_ = &first_;   // the next to be posted
  Work* retired_ = &first_;  // the last that is vacant
  const DAT_EP_HANDLE endpoint_;
  std::vector<Block> blocks_;
  Work first_;  // beyond the depth, because one is always vacant
};

inline void Work::release() { queue->give_back(*this); }

// For the log.
const char* operation_name(uint8_t operation);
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
