#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "dapl/event/cno.h"
#include "dapl/event/completion_poller.h"
#include "dapl/event/entry.h"
#include "dapl/event/operation.h"
#include "dapl/object/object.h"

namespace dapl {

// An event dispatcher (EVD): one ordered list of events, of any stream, that a consumer dequeues or waits
// for.
//
// Completions come from endpoints in its own lane, and go straight onto the list. Notices may come from
// anywhere, so that one connection EVD can serve the endpoints of many lanes; they pass through an inbox.
//
// Guarded by its lane, unless a comment says otherwise.
class Evd final : public Object,
                  public CacheAligned,
                  public ListHook<PolledSinceCnoWait>,
                  public ListHook<TriggeredCno> {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EVD;
  using Counters = std::array<uint64_t, DCNT_EVD_ALL_COUNTERS>;

  Evd(Adapter& adapter, DAT_COUNT length, uint32_t streams);
  ~Evd() override;

  // The consumer's control calls.
  static void create(Adapter& adapter, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS streams,
                     DAT_EVD_HANDLE* handle);
  void query(DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* parameters);
  void modify_cno(DAT_CNO_HANDLE cno);
  void free();

  // The consumer's calls on the lane. `Queue` is the type of the completion queue: see api/transfer_calls.h.
  template <class Queue>
  DAT_RETURN dequeue(DAT_EVENT* event) noexcept;
  DAT_RETURN wait(Guard& guard, int cancel_state, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                  DAT_COUNT* more);
  DAT_RETURN post_software_event(const DAT_EVENT* event);
  void enable();
  void disable();
  void set_unwaitable();
  void clear_unwaitable();
  void resize(DAT_COUNT length);
  Counters& counters() noexcept;

  // Under the control lock.
  // The EVD behind a handle, which must take one of `streams`. Null for a null handle.
  static Evd* get(Adapter& adapter, DAT_EVD_HANDLE handle, uint32_t streams, DAT_RETURN_SUBTYPE subtype);
  // Before its lane is merged with another: leaves the company that former endpoints and CNOs gave it.
  void leave_lane_if_unused();
  // Counts the queues of endpoints that complete here.
  void count_sources(int change) noexcept { sources_ += change; }

  // Under any lock.
  void post(std::unique_ptr<NonDtoEvent> notice) noexcept;
  // Whether there is room for a notice that has none kept. If not, the overflow is reported.
  bool has_room() noexcept;
  // An endpoint keeps room for the notices that it must be able to post, however short the EVD.
  void reserve_entries(int change) noexcept { reserved_entries_ += change; }

  // Under the lane.
  CompletionPoller& poller() { return poller_; }
  uint32_t streams() const { return streams_; }
  // A thread is waiting on it, or on its CNO.
  bool awaited() const { return poller_.waiter() != nullptr || (cno_ && cno_->has_waiters()); }
  void push(Operation& operation) noexcept {
    assert(operation.form == EvdEntry::Form::Unqueued);
    operation.form = EvdEntry::Form::Operation;
    append(operation);
  }
  void empty_inbox() noexcept;
  // Null unless the last dequeue left the list empty with nobody listening, and neither has changed since. A
  // completion then has no need to pass through the list.
  CompletionQueue* queue_to_bypass_list() const { return poller_.bypass(); }
  void allow_bypass() noexcept {
    if (is_empty()) poller_.open_bypass();
  }
  // The two ends of a dequeue.
  DAT_RETURN found(DAT_EVENT& event) noexcept {
    ++dequeues_.found;
    event.evd_handle = handle();
    return DAT_SUCCESS;
  }
  DAT_RETURN found_nothing() noexcept {
    ++dequeues_.empty;
    return empty_status_;
  }
  // Turns this endpoint's completions that are still queued into notices, so that `records` can go. Unless
  // `keep_all`, they are dropped when the EVD is already full of notices: nobody is reading it.
  void detach(OperationQueue& records, DAT_EP_HANDLE endpoint, bool keep_all) noexcept;

 private:
  bool is_empty() const { return entries_.size() == 0; }  // NOLINT(readability-container-size-empty)
  void append(EvdEntry& entry) noexcept {
    assert(lane().held());
    entries_.push_back(entry);
    poller_.close_bypass();
    if (poller_.waiter() != nullptr || cno_) [[unlikely]] {
      announce();
    }
  }
  inline void take(DAT_EVENT& event) noexcept;
  void read_non_dto(EvdEntry& entry, DAT_EVENT& event) noexcept;
  Polled gather(size_t wanted) noexcept;
  void announce() noexcept;
  void update_cno() noexcept;
  void set_cno(Cno* cno);
  bool find_reserved_entry() noexcept;
  void report_overflow() noexcept;
  void overrun() noexcept;

  // evd_wait.cpp
  DAT_RETURN await(Waiter& waiter, size_t threshold);

  boost::intrusive::list<EvdEntry> entries_;
  Use<Cno> cno_;  // changes only with both locks held
  struct {
    uint64_t found = 0;
    uint64_t empty = 0;
  } dequeues_;  // since counters() last added them to `counters_`
  Counters counters_{};
  const uint32_t streams_;
  const DAT_RETURN empty_status_;
  int sources_ = 0;  // guarded by the control lock
  bool enabled_ = true;
  bool waitable_ = true;

  // Of the present waiter.
  size_t threshold_ = 0;
  bool dismissed_ = false;  // by set_unwaitable(), which may be undone before the waiter wakes

  // These need no lock.
  std::atomic<size_t> length_;
  std::atomic<size_t> unreserved_events_ = 0;  // in the inbox or on the list, with no room kept
  std::atomic<int> reserved_entries_ = 0;
  std::atomic<bool> overflow_reported_ = false;

  size_t reserved_events_ = 0;  // on the list

  std::mutex inbox_mutex_;  // a leaf
  boost::intrusive::list<EvdEntry> inbox_;
  Deferred empty_inbox_;

  CompletionPoller poller_;
};

inline void Evd::take(DAT_EVENT& event) noexcept {
  EvdEntry& entry = entries_.front();
  entries_.pop_front();
  if (entry.form == EvdEntry::Form::Operation) [[likely]] {
    static_cast<Operation&>(entry).turn_into(event);
  } else {
    read_non_dto(entry, event);
  }
}

template <class Queue>
DAT_RETURN Evd::dequeue(DAT_EVENT* event) noexcept {
  if (event == nullptr) [[unlikely]] {
    return invalid_argument(2);
  }
  if (poller_.waiter() != nullptr) [[unlikely]] {
    return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
  }
  if (is_empty() && poller_.queue() != nullptr) {
    const Polled polled = static_cast<Queue*>(poller_.queue())->poll();
    // A whole batch may have been suppressed.
    if (polled == Polled::More && is_empty()) [[unlikely]] {
      gather(1);
    }
  }
  const bool empty = is_empty();
  if (!empty) take(*event);
  const DAT_RETURN status = empty ? found_nothing() : found(*event);
  if (cno_) [[unlikely]] {
    update_cno();
  }
  return status;
}

}  // namespace dapl
