// The record of a posted operation. It moves from its pool to the posted queue, then onto an EVD, and back
// to the pool when the consumer has seen it; so the depth of a queue bounds its events too.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "dapl/event/entry.h"
#include "dapl/object/arguments.h"

namespace dapl {

inline constexpr uint32_t kCompletionFlags =
    DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;

class WorkPool;

struct Work : Entry {
  uint8_t operation = DAT_DTO_SEND;  // DAT_DTOS or DAT_IB_DTOS
  uint8_t status = DAT_DTO_SUCCESS;
  bool suppressed = false;
  bool shared = false;   // belongs to a shared receive queue
  Work* next = nullptr;  // in the pool, or among the posted
  WorkPool* pool = nullptr;
  DAT_EP_HANDLE endpoint = nullptr;
  DAT_CONTEXT cookie{};
  uint32_t length = 0;
  uint32_t value = 0;       // of a receive: the immediate, or the invalidated key
  void* subject = nullptr;  // of a bind: the RMR's handle; of a shared receive: the Endpoint that took it

  // Whether describe_transfer() alone makes its event, and release() alone retires it.
  bool ordinary() const { return operation <= DAT_DTO_RECEIVE && !shared; }

  void describe_transfer(DAT_EVENT& event) const {
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    event.event_data.dto_completion_event_data = {endpoint,
                                                  cookie,
                                                  static_cast<DAT_DTO_COMPLETION_STATUS>(status),
                                                  length,
                                                  static_cast<DAT_DTOS>(operation),
                                                  0};
  }
  inline void release();

  // Makes the event of any operation, and retires it.
  void turn_into(DAT_EVENT& event);
};

class WorkPool {
 public:
  // Its capacity is the depth. Records are made on first use, so an unused depth costs no time or pages.
  using Block = std::vector<Work>;

  // Two steps, so that a caller can allocate before it commits. Blocks never move, nor does the pool.
  Block prepare(uint32_t count, DAT_EP_HANDLE endpoint);
  void add(Block block) noexcept;
  // Forgets every record; none may be posted or on an EVD.
  void clear() noexcept;

  // Null if all are in use.
  Work* take() {
    Work* work = free_;
    if (work == nullptr) [[unlikely]] {
      return take_unused();
    }
    free_ = work->next;
    return work;
  }
  void give_back(Work& work) {
    work.form = Entry::Form::Unqueued;
    work.next = free_;
    free_ = &work;
  }

  std::span<Block> blocks() { return blocks_; }

 private:
  [[gnu::cold]] Work* take_unused() noexcept;

  Work* free_ = nullptr;
  DAT_EP_HANDLE endpoint_ = nullptr;  // null in a shared receive queue
  std::vector<Block> blocks_;
};

inline void Work::release() { pool->give_back(*this); }

// A pool, and those of its records that are posted, oldest first.
class WorkQueue : public WorkPool {
 public:
  WorkQueue() = default;
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  bool idle() const { return oldest_ == nullptr; }
  uint32_t posted() const;

  void append(Work& work) {
    work.next = nullptr;
    *end_ = &work;
    end_ = &work.next;
  }
  const Work& oldest() const { return *oldest_; }
  Work& pop_oldest() {
    Work& work = *oldest_;
    oldest_ = work.next;
    if (oldest_ == nullptr) end_ = &oldest_;
    return work;
  }
  // The device has refused the newest.
  void withdraw(Work& newest);

 private:
  Work* oldest_ = nullptr;
  Work** end_ = &oldest_;
};

// For the log.
const char* operation_name(uint8_t operation);
const char* status_text(uint8_t status);

// Adds up a scatter list. DAT_SUCCESS, or why it cannot be posted; the count is argument 2 and the list 3.
inline DAT_RETURN measure(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, uint32_t most_segments,
                          uint64_t& length) {
  if (static_cast<uint32_t>(count) > most_segments) [[unlikely]] {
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
