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
// Completions come from endpoints in its own lane, and go straight onto the list. Other events may come from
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
  DAT_RETURN dequeue(const Shortcuts& shortcuts, DAT_EVENT* event) noexcept;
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
  void post(std::unique_ptr<NonDtoEvent> entry) noexcept;
  // Whether there is room for an event that has no entry reserved. If not, the overflow is reported.
  bool has_room() noexcept;
  // An endpoint reserves entries for the events that it must be able to post, however short the EVD.
  void reserve_entries(int change) noexcept { reserved_entries_ += change; }

  // Under the lane.
  CompletionPoller& poller() { return poller_; }
  uint32_t streams() const { return streams_; }
  // A thread is waiting on it, or on its CNO.
  bool awaited() const { return poller_.waiter() != nullptr || (cno_ && cno_->has_waiters()); }
  // The records of the operations that complete here, but for shared receives.
  OperationPool& pool() { return pool_; }
  void push(Operation& operation) noexcept {
    assert(operation.form == EvdEntry::Form::Unqueued);
    operation.form = EvdEntry::Form::Operation;
    operation.queue->count_unread(+1);
    append(operation);
  }
  void empty_inbox() noexcept;
  // Takes over the unread completions of an endpoint's queue, so that the endpoint can go. With `may_drop`,
  // it discards them if it already holds its length of such completions: nobody is reading it. A shared
  // receive is always kept, because its event is how the consumer gets the buffer back.
  void adopt_completions(Guard& guard, OperationQueue& queue, bool may_drop) noexcept;

 private:
  void append(EvdEntry& entry) noexcept {
    assert(lane().held());
    entries_.push_back(entry);
    if (!poller_.unattended()) [[unlikely]] {
      announce();
    }
  }
  inline void take(DAT_EVENT& event) noexcept;
  inline DAT_RETURN take_if_any(DAT_EVENT& event) noexcept;
  DAT_RETURN dequeue_slow(DAT_EVENT* event) noexcept;
  void adopt(EvdEntry* previous, OperationQueue& queue, bool drop) noexcept;
  void read_non_dto(EvdEntry& entry, DAT_EVENT& event) noexcept;
  Polled gather(size_t wanted) noexcept;
  void announce() noexcept;
  void update_cno() noexcept;
  void set_cno(Cno* cno);
  void limit_reserved_events(DAT_EP_HANDLE next) noexcept;
  void report_overflow() noexcept;
  void overrun() noexcept;

  // evd_wait.cpp
  DAT_RETURN await(Waiter& waiter, size_t threshold);

  EntryList entries_;
  Use<Cno> cno_;  // changes only with both locks held
  struct {
    uint64_t found = 0;
    uint64_t empty = 0;
  } dequeues_;  // since counters() last added them to `counters_`
  OperationPool pool_;
  OperationQueue orphans_;  // counts the completions of endpoints that have gone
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
  std::atomic<size_t> unreserved_events_ = 0;  // in the inbox or on the list, with no entry reserved
  std::atomic<int> reserved_entries_ = 0;
  std::atomic<bool> overflow_reported_ = false;

  size_t reserved_events_ = 0;  // on the list

  std::mutex inbox_mutex_;  // a leaf
  EntryList inbox_;
  Deferred empty_inbox_;

  CompletionPoller poller_;
};

inline void Evd::take(DAT_EVENT& event) noexcept {
  EvdEntry& entry = entries_.pop_front();
  if (entry.form != EvdEntry::Form::Operation) [[unlikely]] {
    return read_non_dto(entry, event);
  }
  auto& operation = static_cast<Operation&>(entry);
  describe_transfer(event, handle(), operation.endpoint, operation.cookie,
                    static_cast<Status>(operation.status), operation.length, operation.kind);
  if (!operation.is_basic()) [[unlikely]] {
    operation.describe_extras(event);
  }
  OperationQueue& queue = *operation.queue;
  queue.count_unread(-1);
  operation.form = EvdEntry::Form::Unqueued;
  if (operation.borrowed) [[unlikely]] {
    queue.pool()->give_back(operation);
  } else {
    queue.release(operation);
  }
}

inline DAT_RETURN Evd::take_if_any(DAT_EVENT& event) noexcept {
  if (entries_.empty()) {
    ++dequeues_.empty;
    return empty_status_;
  }
  ++dequeues_.found;
  take(event);
  return DAT_SUCCESS;
}

// While the list is empty, a device that holds its completions may make the next one the event at once.
// Putting it on the list and taking it off again would cost a tenth of a message's time.
template <class Queue>
DAT_RETURN Evd::dequeue(const Shortcuts& shortcuts, DAT_EVENT* event) noexcept {
  if (!poller_.unattended() || event == nullptr) [[unlikely]] {
    return dequeue_slow(event);
  }
  auto* const queue = static_cast<Queue*>(static_cast<CompletionQueue*>(shortcuts.device));
  if constexpr (requires { queue->poll_into(shortcuts.driver, *event); }) {
    if (!entries_.empty()) [[unlikely]] {
      return dequeue_slow(event);
    }
    const Polled polled = queue->poll_into(shortcuts.driver, *event);
    if (polled == Polled::HandedOut) {
      ++dequeues_.found;
      return DAT_SUCCESS;
    }
    if (polled != Polled::Drained) [[unlikely]] {
      return dequeue_slow(event);
    }
    ++dequeues_.empty;
    return empty_status_;
  } else {
    if (entries_.empty()) queue->poll();
    return take_if_any(*event);
  }
}

}  // namespace dapl
