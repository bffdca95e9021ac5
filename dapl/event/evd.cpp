// An EVD's life, settings and list of events. Waiting is in evd_wait.cpp.
#include "dapl/event/evd.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/listener/connection_request.h"
#include "dapl/object/arguments.h"

namespace dapl {
namespace {

constexpr uint32_t kTransferStreams = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;
constexpr uint32_t kConsumerStreams = kTransferStreams | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG |
                                      DAT_EVD_CONNECTION_FLAG | DAT_EVD_EXTENSION_BASE;

bool valid_length(const Adapter& adapter, DAT_COUNT length) {
  return length > 0 && length <= adapter.limits().max_evd_qlen;
}

}  // namespace

Evd::Evd(Adapter& adapter, DAT_COUNT length, uint32_t streams)
    : Object(adapter, kType, this),
      streams_(streams),
      // Consumers compare with ==, and OFA dapl leaves out the error class on transfer EVDs alone.
      empty_status_((streams & kTransferStreams) != 0 ? DAT_RETURN{DAT_QUEUE_EMPTY}
                                                      : failure(DAT_QUEUE_EMPTY)),
      length_(length),
      channel_(adapter.loop(), [this] { serve_channel(); }),
      collect_more_(adapter.loop(), [this] { collect_for_observers(); }) {
  if ((streams & kTransferStreams) != 0) queue_ = adapter.device().create_completion_queue(length, *this);
  set_waiter(nullptr);
}

Evd::~Evd() {
  if (waiter_ != nullptr) waiter_->abort();
  if (cno_) {
    cno_->detach(*this);
    cno_->release_waiters_if_unattached();
  }
  // No endpoint uses it any more, so only notices are left.
  entries_.clear_and_dispose([this](Entry* entry) {
    const std::unique_ptr<Notice> notice(static_cast<Notice*>(entry));
    ConnectionRequest::refuse_unread(adapter(), notice->event);
  });
}

void Evd::create(Adapter& adapter, DAT_COUNT length, DAT_CNO_HANDLE cno_handle, DAT_EVD_FLAGS streams,
                 DAT_EVD_HANDLE* handle) {
  require_argument(valid_length(adapter, length), 2);
  Cno* const cno = adapter.get_unless_null<Cno>(cno_handle);
  require_argument(streams != 0 && (streams & ~kConsumerStreams) == 0, 4);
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
  require(this != &adapter().async_evd(), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
  if (queue_) {
    const bool watched = channel_.running();
    channel_.stop();  // the descriptor closes with the queue
    try {
      queue_->destroy();
    } catch (...) {
      if (watched) channel_.start(queue_->descriptor());
      throw;
    }
  }
  adapter().count(DCNT_IA_EVD_FREE);
  delete this;
}

void Evd::query(DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* parameters) {
  require_query(mask, DAT_EVD_FIELD_ALL, parameters);
  const uint32_t state = (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                         (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE) |
                         (solicited_only() ? DAT_EVD_STATE_CONFIG_SOLICITED : DAT_EVD_STATE_CONFIG_THRESHOLD);
  *parameters = {.ia_handle = adapter().consumer_handle(),
                 .evd_qlen = static_cast<DAT_COUNT>(length_),
                 .evd_state = static_cast<DAT_EVD_STATE>(state),
                 .cno_handle = cno_.handle(),
                 .evd_flags = static_cast<DAT_EVD_FLAGS>(streams_)};
}

Evd::Counters& Evd::counters() noexcept {
  counters_[DCNT_EVD_DEQUEUE] += full_dequeues_ + empty_dequeues_;
  counters_[DCNT_EVD_DEQUEUE_FOUND] += std::exchange(full_dequeues_, 0);
  counters_[DCNT_EVD_DEQUEUE_NOT_FOUND] += std::exchange(empty_dequeues_, 0);
  return counters_;
}

void Evd::resize(DAT_COUNT length) {
  require_argument(valid_length(adapter(), length), 2);
  require(waiter_ == nullptr, failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER));
  const auto wanted = static_cast<size_t>(length);
  if (wanted < length_) {
    gather(wanted + 1);
    require(entries_.size() <= wanted, failure(DAT_INVALID_STATE));
  }
  length_ = wanted;
}

void Evd::modify_cno(DAT_CNO_HANDLE cno) { set_cno(adapter().get_unless_null<Cno>(cno)); }

void Evd::set_cno(Cno* cno) {
  if (cno != nullptr) observe();
  if (cno_) {
    stop_observing();
    cno_->detach(*this);
  }
  cno_ = cno;
  if (cno_) cno_->attach(*this);
  set_waiter(waiter_);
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
  if (enabled_ && waiter_ == nullptr && !entries_.empty()) {
    cno_->trigger(*this);
  } else {
    cno_->withdraw(*this);
  }
}

void Evd::announce(bool notifies) noexcept {
  notified_ = notified_ || notifies || !solicited_only();
  if (waiter_ != nullptr) {
    if (notified_ && entries_.size() >= threshold_) waiter_->wake();
  } else if (notifies || !solicited_only()) {
    update_cno();
  }
}

void Evd::push(std::unique_ptr<Notice> notice) noexcept {
  notice->form = Entry::Form::Notice;
  ++notices_;
  append(*notice.release(), true);
}

void Evd::take_unusual(Entry& entry, DAT_EVENT& event) noexcept {
  if (entry.form == Entry::Form::Work) {
    static_cast<Work&>(entry).turn_into(event);
    return;
  }
  const std::unique_ptr<Notice> notice(static_cast<Notice*>(&entry));
  event = notice->event;
  // Filled in only now, because the registry gives an adapter its handle after the open has returned.
  if (event.event_number == DAT_ASYNC_ERROR_IA_CATASTROPHIC) {
    event.event_data.asynch_error_event_data.dat_handle = adapter().consumer_handle();
  }
  if (--notices_ == 0) overflow_reported_ = false;
}

DAT_RETURN Evd::post_software_event(const DAT_EVENT* event) {
  require((streams_ & DAT_EVD_SOFTWARE_FLAG) != 0, kInvalidHandle<Evd>);
  require_argument(event != nullptr && event->event_number == DAT_SOFTWARE_EVENT, 2);
  if (notices_ >= length_) return failure(DAT_QUEUE_FULL);
  auto notice = std::make_unique<Notice>();
  notice->event.event_number = DAT_SOFTWARE_EVENT;
  notice->event.event_data.software_event_data = event->event_data.software_event_data;
  push(std::move(notice));
  return DAT_SUCCESS;
}

bool Evd::has_room(size_t extra) noexcept {
  if (notices_ < length_ + extra) return true;
  // Once until it has been emptied, or a storm would overflow the asynchronous EVD too.
  if (!std::exchange(overflow_reported_, true)) {
    log(Log::Warning,
        "%s: an EVD of length %zu is full, so events are refused; read it sooner or make it longer",
        adapter().name(), length_);
    adapter().post_async(DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
  }
  return false;
}

bool Evd::drop_event_of_freed_endpoint() noexcept {
  const auto orphan = std::ranges::find_if(entries_, [this](const Entry& entry) {
    if (entry.form != Entry::Form::Notice) return false;
    const DAT_EVENT& event = static_cast<const Notice&>(entry).event;
    return event.event_number >= DAT_CONNECTION_EVENT_ESTABLISHED &&
           event.event_number <= DAT_CONNECTION_EVENT_UNREACHABLE &&
           adapter().find<Endpoint>(event.event_data.connect_event_data.ep_handle) == nullptr;
  });
  if (orphan == entries_.end()) return false;
  entries_.erase_and_dispose(orphan, [](Entry* entry) { delete static_cast<Notice*>(entry); });
  --notices_;
  return true;
}

void Evd::post_async(DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept {
  const bool own_overflow = about == handle();
  if (!own_overflow && !has_room()) return;
  std::unique_ptr<Notice> notice(new (std::nothrow) Notice);
  if (!notice) {
    log(Log::Error, "%s: out of memory, so asynchronous event %#x is lost", adapter().name(), number);
    return;
  }
  notice->event.event_number = number;
  notice->event.event_data.asynch_error_event_data = {about, reason};
  push(std::move(notice));
}

void Evd::detach(WorkQueue& records, DAT_EP_HANDLE endpoint, bool keep_all) noexcept {
  if (entries_.size() == notices_) return;
  const bool keep = keep_all || notices_ < length_;
  records.for_each_record([&](Work& work) {
    if (work.form != Entry::Form::Work || work.tag.endpoint != endpoint) return;
    const auto place = entries_.erase(entries_.iterator_to(work));
    Notice* const notice = keep ? new (std::nothrow) Notice : nullptr;
    DAT_EVENT dropped;
    work.turn_into(notice != nullptr ? notice->event : dropped);
    if (notice == nullptr) return;
    notice->form = Entry::Form::Notice;
    entries_.insert(place, *notice);
    ++notices_;
  });
  if (entries_.empty()) update_cno();
}

void Evd::overrun() noexcept {
  log(Log::Error, "%s: a completion queue has overrun, and its endpoints are unusable", adapter().name());
  adapter().count(DCNT_IA_ASYNC_CQ_ERROR);
  adapter().post_async(DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
  adapter().break_users_of(*this);
}

}  // namespace dapl
