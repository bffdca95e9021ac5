#pragma once

#include <array>
#include <memory>

#include "dapl/endpoint/work.h"
#include "dapl/event/cno.h"
#include "dapl/event/entry.h"
#include "dapl/event/waiter.h"
#include "dapl/object/object.h"
#include "dapl/seam/device.h"

namespace dapl {

// An event dispatcher (EVD): one ordered list of events of any stream, and for transfers a completion queue.
//
// The completion queue is polled by whoever wants an event. A waiter sleeps on its descriptor directly. The
// event thread takes it over only while something must be noticed with no consumer calling: see observe().
class Evd final : public Object,
                  public ListHook<AttachedToCno>,
                  public ListHook<TriggeredCno>,
                  private CompletionQueueEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EVD;
  using Counters = std::array<uint64_t, DCNT_EVD_ALL_COUNTERS>;

  Evd(Adapter& adapter, DAT_COUNT length, uint32_t streams);
  ~Evd() override;

  // The consumer's calls.
  static void create(Adapter& adapter, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS streams,
                     DAT_EVD_HANDLE* handle);
  void query(DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* parameters);
  void modify_cno(DAT_CNO_HANDLE cno);
  void enable();
  void disable();
  void set_unwaitable();
  void clear_unwaitable();
  void resize(DAT_COUNT length);
  DAT_RETURN post_software_event(const DAT_EVENT* event);
  template <class Queue>
  DAT_RETURN dequeue(DAT_EVENT* event) noexcept;  // in dequeue.h
  DAT_RETURN wait(int cancel_state, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                  DAT_COUNT* more);
  void free();

  // The EVD behind a handle, which must take one of `streams`. Null for a null handle.
  static Evd* get(Adapter& adapter, DAT_EVD_HANDLE handle, uint32_t streams, DAT_RETURN_SUBTYPE subtype);

  CompletionQueue* completion_queue() const { return queue_.get(); }
  Counters& counters() noexcept;

  // `notifies` is false for a receive that the sender did not mark as solicited.
  void push(Work& work, bool notifies = true) noexcept {
    work.form = Entry::Form::Work;
    append(work, notifies);
  }
  void push(std::unique_ptr<Notice> notice) noexcept;
  // If not, the overflow is reported. `extra` notices are allowed beyond the length.
  bool has_room(size_t extra = 0) noexcept;
  // Makes room by dropping the oldest such connection event. False if there is none.
  bool drop_event_of_freed_endpoint() noexcept;
  void post_async(DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept;

  // Makes this endpoint's events that are still queued independent of `records`. Unless `keep_all`, they are
  // dropped when the EVD is already full of such leftovers: nobody is reading it.
  void detach(WorkQueue& records, DAT_EP_HANDLE endpoint, bool keep_all) noexcept;

  // Counts the endpoint queues that feed it. It wakes only for solicited events if all of them ask for that.
  void add_source(bool solicited_only, int change) noexcept;

  // While observed, completions are collected as they happen, by the event thread if no one else.
  void observe();
  void stop_observing() noexcept;
  // Collects what the device has completed, if this EVD has a completion queue. True if there may be more.
  bool collect() noexcept;
  // The consumer is about to sleep on the CNO.
  void hand_over() noexcept;

 private:
  // Bounds the time under the lock: with the usual 16 completions a poll, about a thousand.
  static constexpr int kMostPolls = 64;

  void append(Entry& entry, bool notifies) noexcept {
    entries_.push_back(entry);
    if (listened_to_) [[unlikely]] {
      announce(notifies);
    }
  }
  // NOLINTNEXTLINE(readability-container-size-empty): the list's empty() is two tests, and this is one
  bool has_entries() const { return entries_.size() != 0; }
  inline void take(DAT_EVENT& event) noexcept;
  template <class Queue>
  bool take_from_device(DAT_EVENT& event) noexcept;
  void take_unusual(Entry& entry, DAT_EVENT& event) noexcept;
  bool gather(size_t wanted) noexcept;
  void announce(bool notifies) noexcept;
  void update_cno() noexcept;
  void set_cno(Cno* cno);
  void set_waiter(Waiter* waiter) noexcept;
  void wake_waiter() noexcept;
  bool solicited_only() const { return solicited_sources_ != 0 && other_sources_ == 0; }

  DAT_RETURN await(Waiter& waiter, size_t threshold);
  Waiter::Outcome sleep(Waiter& waiter);
  bool waiter_watches_channel();
  void serve_channel() noexcept;
  void collect_for_observers() noexcept;
  void overrun() noexcept override;

  boost::intrusive::list<Entry> entries_;
  std::unique_ptr<CompletionQueue> queue_;
  CompletionQueue* unclaimed_queue_ = nullptr;  // the same, unless there is a waiter
  Waiter* waiter_ = nullptr;
  bool listened_to_ = false;       // by a waiter or a CNO
  bool notified_ = false;          // since the waiter came
  bool waiter_dismissed_ = false;  // by set_unwaitable(), which may be undone before the waiter wakes
  bool enabled_ = true;
  bool waitable_ = true;
  bool overflow_reported_ = false;
  const uint32_t streams_;
  const DAT_RETURN empty_status_;
  size_t length_;
  size_t notices_ = 0;
  size_t threshold_ = 0;  // the waiter's
  int solicited_sources_ = 0;
  int other_sources_ = 0;
  int observers_ = 0;
  uint64_t full_dequeues_ = 0;  // these two are not yet in `counters_`
  uint64_t empty_dequeues_ = 0;
  Counters counters_{};
  Use<Cno> cno_;
  std::shared_ptr<Doorbell> doorbell_;  // made for the first waiter that sleeps on the descriptor
  Watch channel_;
  Timer collect_more_;
};

inline void Evd::take(DAT_EVENT& event) noexcept {
  Entry& entry = entries_.front();
  entries_.pop_front();
  if (entry.form == Entry::Form::Work && static_cast<Work&>(entry).ordinary()) [[likely]] {
    static_cast<Work&>(entry).describe_transfer(event);
    static_cast<Work&>(entry).release();
  } else {
    take_unusual(entry, event);
  }
  event.evd_handle = handle();
  if (listened_to_) [[unlikely]] {
    update_cno();
  }
}

}  // namespace dapl
