// An EVD's life, settings and list of events. Waiting is in evd_wait.cpp.
#include "dapl/event/evd.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/event/async_evd.h"
#include "dapl/object/arguments.h"

namespace dapl {
namespace {

constexpr uint32_t kTransferStreams = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;

bool valid_length(const Adapter& adapter, DAT_COUNT length) {
  return length > 0 && length <= adapter.limits().max_evd_qlen;
}

std::unique_ptr<NonDtoEvent> owning(EvdEntry& entry) {
  return std::unique_ptr<NonDtoEvent>(static_cast<NonDtoEvent*>(&entry));
}

Operation* as_operation(EvdEntry* entry) {
  return entry != nullptr && entry->form == EvdEntry::Form::Operation ? static_cast<Operation*>(entry)
                                                                      : nullptr;
}

const char* purpose(uint32_t streams) {
  if ((streams & DAT_EVD_ASYNC_FLAG) != 0) return "asynchronous";
  return (streams & DAT_EVD_CR_FLAG) != 0 ? "connection request" : "connection";
}

}  // namespace

Evd::Evd(Adapter& adapter, DAT_COUNT length, uint32_t streams)
    : Object(adapter, kType, this),
      streams_(streams),
      // Consumers compare with ==, and OFA dapl leaves out the error class on transfer EVDs alone.
      empty_status_((streams & kTransferStreams) != 0 ? DAT_RETURN{DAT_QUEUE_EMPTY}
                                                      : failure(DAT_QUEUE_EMPTY)),
      length_(length),
      empty_inbox_(lane(), [this] { empty_inbox(); }),
      poller_(adapter.loop(), lane(), [this] { overrun(); }) {
  orphans_.configure(&pool_, 0, DAT_HANDLE_NULL);
  if ((streams & kTransferStreams) == 0) return;
  poller_.open(adapter.device(), length);
  slot().shortcuts = {poller_.queue(), poller_.queue()->driver_object()};
}

Evd::~Evd() {
  retire();
  {
    const Guard guard(lane());
    if (Waiter* const waiter = poller_.waiter()) waiter->abort();
    poller_.set_waiter(nullptr);
    if (cno_) {
      cno_->detach(*this);
      cno_->release_waiters_if_unattached();
    }
  }
  while (!entries_.empty()) {
    EvdEntry& entry = entries_.pop_front();
    if (entry.form == EvdEntry::Form::NonDto) owning(entry)->discard();
  }
}

void Evd::create(Adapter& adapter, DAT_COUNT length, DAT_CNO_HANDLE cno_handle, DAT_EVD_FLAGS streams,
                 DAT_EVD_HANDLE* handle) {
  require_argument(valid_length(adapter, length), 2);
  Cno* const cno = adapter.get_unless_null<Cno>(cno_handle);
  require_argument((streams & DAT_EVD_ASYNC_FLAG) == 0, 4);
  require_argument(handle != nullptr, 5);
  auto evd = std::make_unique<Evd>(adapter, length, streams);
  evd->set_cno(cno);
  *handle = evd.release()->handle();
  adapter.count(DCNT_IA_EVD_CREATE);
}

Evd* Evd::get(Adapter& adapter, DAT_EVD_HANDLE handle, uint32_t streams, DAT_RETURN_SUBTYPE subtype) {
  if (handle == DAT_HANDLE_NULL) return nullptr;
  Evd& evd = adapter.get<Evd>(handle, subtype);
  require((evd.streams_ & streams) != 0, failure(DAT_INVALID_HANDLE, subtype));
  return &evd;
}

void Evd::free() {
  require_unused(DAT_INVALID_STATE_EVD_IN_USE);
  require(this != adapter().async_evd(), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
  poller_.close();
  adapter().count(DCNT_IA_EVD_FREE);
  delete this;
}

void Evd::query(DAT_EVD_PARAM_MASK /*mask*/, DAT_EVD_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  const Guard guard(lane());
  const uint32_t state = (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                         (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE);
  *parameters = {.ia_handle = adapter().consumer_handle(),
                 .evd_qlen = static_cast<DAT_COUNT>(length_),
                 .evd_state = static_cast<DAT_EVD_STATE>(state),
                 .cno_handle = cno_.handle(),
                 .evd_flags = static_cast<DAT_EVD_FLAGS>(streams_)};
}

Evd::Counters& Evd::counters() noexcept {
  const CompletionPoller::Tally tally = poller_.take_tally();
  counters_[DCNT_EVD_WAIT_BLOCKED] += tally.sleeps;
  counters_[DCNT_EVD_WAIT_NOTIFY] += tally.waiter_wake_ups;
  counters_[DCNT_EVD_DTO_CALLBACK] += tally.handler_calls;
  const auto dequeues = std::exchange(dequeues_, {});
  counters_[DCNT_EVD_DEQUEUE] += dequeues.found + dequeues.empty;
  counters_[DCNT_EVD_DEQUEUE_FOUND] += dequeues.found;
  counters_[DCNT_EVD_DEQUEUE_NOT_FOUND] += dequeues.empty;
  return counters_;
}

void Evd::resize(DAT_COUNT length) {
  require_argument(valid_length(adapter(), length), 2);
  require(poller_.waiter() == nullptr, failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER));
  const auto wanted = static_cast<size_t>(length);
  if (wanted < length_) {
    gather(wanted + 1);
    require(entries_.size() <= wanted, failure(DAT_INVALID_STATE));
  }
  length_ = wanted;
}

DAT_RETURN Evd::dequeue_slow(DAT_EVENT* event) noexcept {
  if (event == nullptr) return invalid_argument(2);
  if (poller_.waiter() != nullptr) return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
  if (entries_.empty()) gather(1);
  const DAT_RETURN status = take_if_any(*event);
  update_cno();
  return status;
}

Polled Evd::gather(size_t wanted) noexcept {
  return poller_.poll_until([&] { return entries_.size() >= wanted; });
}

void Evd::leave_lane_if_unused() {
  if (sources_ == 0 && !cno_) slot().lane.separate();
}

void Evd::modify_cno(DAT_CNO_HANDLE cno) { set_cno(adapter().get_unless_null<Cno>(cno)); }

void Evd::set_cno(Cno* cno) {
  if (cno != nullptr) {
    leave_lane_if_unused();
    lane().merge(cno->lane());
  }
  const Guard guard(lane());
  if (cno != nullptr) poller_.start_background_polling();
  if (cno_) {
    poller_.stop_background_polling();
    cno_->detach(*this);
  }
  cno_ = cno;
  if (!cno_) return;
  cno_->attach();
  update_cno();
}

void Evd::enable() {
  enabled_ = true;
  update_cno();
}

void Evd::disable() {
  enabled_ = false;
  update_cno();
}

// Events that are left over trigger the CNO again, so a consumer that takes one per wake-up misses none.
void Evd::update_cno() noexcept {
  if (!cno_) return;
  cno_->note_polled(*this);
  if (enabled_ && poller_.waiter() == nullptr && !entries_.empty()) {
    cno_->trigger(*this);
  } else {
    cno_->withdraw(*this);
  }
}

void Evd::announce() noexcept {
  if (Waiter* const waiter = poller_.waiter()) {
    if (entries_.size() >= threshold_) waiter->wake();
  } else if (enabled_ && cno_) {
    cno_->trigger(*this);
  }
}

void Evd::post(std::unique_ptr<NonDtoEvent> entry) noexcept {
  entry->form = EvdEntry::Form::NonDto;
  if (entry->reserved_for == DAT_HANDLE_NULL) ++unreserved_events_;
  {
    const std::lock_guard hold(inbox_mutex_);
    inbox_.push_back(*entry.release());
  }
  empty_inbox_.schedule();
}

void Evd::empty_inbox() noexcept {
  std::unique_lock hold(inbox_mutex_);
  for (; !inbox_.empty(); hold.lock()) {
    std::unique_ptr<NonDtoEvent> entry = owning(inbox_.pop_front());
    hold.unlock();
    if (entry->reserved_for != DAT_HANDLE_NULL) {
      limit_reserved_events(entry->reserved_for);
      ++reserved_events_;
      if ((streams_ & DAT_EVD_CONNECTION_FLAG) != 0) ++counters_[DCNT_EVD_CONN_CALLBACK];
    }
    append(*entry.release());
  }
}

// Endpoints that come and go while nobody reads must not use up memory, so beyond the reserved entries the
// oldest event of a freed endpoint gives way. A live endpoint's connection event is never lost. Its
// asynchronous one, which many programs never read, gives way to its `next`, which says the same.
void Evd::limit_reserved_events(DAT_EP_HANDLE next) noexcept {
  if (reserved_events_ < length_ + reserved_entries_) return;
  for (EvdEntry* previous = nullptr; EvdEntry* const entry = entries_.after(previous); previous = entry) {
    if (entry->form != EvdEntry::Form::NonDto) continue;
    const DAT_EP_HANDLE endpoint = static_cast<const NonDtoEvent*>(entry)->reserved_for;
    const bool live = Slot::live_tag(endpoint) == Slot::tag_of(DAT_HANDLE_TYPE_EP);
    const bool repeated = endpoint == next && (streams_ & DAT_EVD_ASYNC_FLAG) != 0;
    if (endpoint == DAT_HANDLE_NULL || (live && !repeated)) continue;
    owning(entries_.erase_after(previous)).reset();
    --reserved_events_;
    return report_overflow();
  }
}

void Evd::read_non_dto(EvdEntry& entry, DAT_EVENT& event) noexcept {
  const std::unique_ptr<NonDtoEvent> owned = owning(entry);
  owned->read(event);
  event.evd_handle = handle();
  if (owned->reserved_for != DAT_HANDLE_NULL) {
    --reserved_events_;
  } else {
    --unreserved_events_;
  }
  if (reserved_events_ + unreserved_events_ == 0) overflow_reported_ = false;
}

DAT_RETURN Evd::post_software_event(const DAT_EVENT* event) {
  require((streams_ & DAT_EVD_SOFTWARE_FLAG) != 0, kInvalidHandle<Evd>);
  require_argument(event != nullptr && event->event_number == DAT_SOFTWARE_EVENT, 2);
  if (unreserved_events_ >= length_) return failure(DAT_QUEUE_FULL);
  auto entry = std::make_unique<NonDtoEvent>();
  entry->event.event_number = DAT_SOFTWARE_EVENT;
  entry->event.event_data.software_event_data = event->event_data.software_event_data;
  post(std::move(entry));
  return DAT_SUCCESS;
}

bool Evd::has_room() noexcept {
  if (unreserved_events_ < length_) return true;
  report_overflow();
  return false;
}

// Once until it has been emptied, or a storm would overflow the asynchronous EVD too.
void Evd::report_overflow() noexcept {
  if (overflow_reported_.exchange(true)) return;
  log(Log::Warning,
      "%s: the %s EVD %p, of length %zu, is full, so events are lost; read it sooner or make it longer",
      adapter().name(), purpose(streams_), handle(), length_.load());
  post_async(adapter(), DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
}

// Releases the lane between batches. A dequeue may then take the entry that the walk has reached, so it goes
// round until the queue has none left. It pauses only behind a record of this pool, whose memory stays, and
// whose form tells whether it is on this list.
void Evd::adopt_completions(Guard& guard, OperationQueue& queue, bool may_drop) noexcept {
  constexpr int kEntriesPerHold = 256;
  const bool drop = may_drop && queue.pool() == &pool_ && orphans_.unread() >= length_;
  EvdEntry* previous = nullptr;
  for (int seen = 1; queue.unread() != 0; ++seen) {
    EvdEntry* const entry = entries_.after(previous);
    if (const Operation* const operation = as_operation(entry);
        operation != nullptr && operation->queue == &queue) {
      adopt(previous, queue, drop);
    } else {
      previous = entry;
    }
    const Operation* const passed = as_operation(previous);
    const bool may_pause = previous == nullptr || (passed != nullptr && passed->queue->pool() == &pool_);
    if (seen < kEntriesPerHold || !may_pause) continue;
    seen = 0;
    guard.let_others_in();
    previous = as_operation(previous);
  }
  update_cno();
}

// Takes over the entry after `previous`.
void Evd::adopt(EvdEntry* previous, OperationQueue& queue, bool drop) noexcept {
  auto* operation = static_cast<Operation*>(&entries_.erase_after(previous));
  queue.count_unread(-1);
  if (drop || queue.pool() != &pool_) {
    // A shared receive's record belongs to its SRQ, which may be freed before the event is read.
    Operation* const copy = !drop && pool_.make_spare() ? &(pool_.take() = *operation) : nullptr;
    if (copy == nullptr && !drop)
      log(Log::Error, "%s: out of memory, so the completion of a shared receive is lost", adapter().name());
    operation->form = EvdEntry::Form::Unqueued;
    queue.pool()->give_back(*std::exchange(operation, copy));
  }
  if (operation == nullptr) return;
  operation->queue = &orphans_;
  operation->borrowed = true;
  orphans_.count_unread(+1);
  entries_.insert_after(previous, *operation);
}

void Evd::overrun() noexcept {
  log(Log::Error, "%s: a completion queue has overrun, and its endpoints are unusable", adapter().name());
  adapter().count(DCNT_IA_ASYNC_CQ_ERROR);
  post_async(adapter(), DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
  adapter().report_device_failure(this);
}

}  // namespace dapl
