// The device's reports about an endpoint's operations. They only take note: see seam/device.h.
#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {

// The usual cases make only tail calls, and so need no stack frame.
inline void Endpoint::deliver_request(Work& work) noexcept {
  if (work.suppressed()) {
    work.release();
  } else {
    configuration_.request_evd->push(work);
  }
}

void Endpoint::request_done(Status status) noexcept {
  Work& work = requests_.pop_oldest();
  work.status = status;
  if (status != DAT_DTO_SUCCESS || !streaming_) [[unlikely]] {
    return deliver_unusual_request(work);
  }
  deliver_request(work);
}

[[gnu::noinline]] void Endpoint::deliver_unusual_request(Work& work) noexcept {
  if (work.status != DAT_DTO_SUCCESS) {
    note_failure(work);
    configuration_.request_evd->push(work);
    return;
  }
  deliver_request(work);
  if (state_ == DAT_EP_STATE_DISCONNECT_PENDING) drain_progressed();
}

inline void Endpoint::deliver_receive(Work& work, const Arrival& arrival) noexcept {
  work.operation = DAT_DTO_RECEIVE;
  work.status = arrival.status;
  work.length = arrival.length;
  if (arrival.status != DAT_DTO_SUCCESS || arrival.kind != Arrival::Kind::Send || !streaming_) [[unlikely]] {
    return deliver_unusual_receive(work, arrival);
  }
  count_arrival(DCNT_EP_RECV, arrival.length);
  configuration_.receive_evd->push(work, arrival.solicited);
}

[[gnu::noinline]] void Endpoint::deliver_unusual_receive(Work& work, const Arrival& arrival) noexcept {
  note_unusual_receive(work, arrival);
  configuration_.receive_evd->push(work, arrival.solicited || arrival.status != DAT_DTO_SUCCESS);
}

void Endpoint::receive_done(const Arrival& arrival) noexcept {
  deliver_receive(receives_.pop_oldest(), arrival);
}

void Endpoint::note_unusual_receive(Work& work, const Arrival& arrival) noexcept {
  if (arrival.status != DAT_DTO_SUCCESS) {
    work.length = 0;
    note_failure(work);
    return;
  }
  data_arrived();
  work.value = arrival.value;
  DAT_EP_COUNTERS counter = DCNT_EP_RECV;
  if (spec_.datagram) {
    work.operation = DAT_IB_DTO_RECV_UD;
    counter = DCNT_EP_RECV_UD;
  } else if (arrival.kind == Arrival::Kind::WriteWithImmediate) {
    work.operation = DAT_IB_DTO_RECV_IMMED;
    counter = DCNT_EP_RECV_RDMA_IMM;
  } else if (arrival.kind == Arrival::Kind::SendWithImmediate) {
    work.operation = DAT_IB_DTO_RECV_MSG_IMMED;
    counter = DCNT_EP_RECV_IMM;
  } else if (arrival.kind == Arrival::Kind::SendWithInvalidate) {
    work.operation = DAT_DTO_RECEIVE_WITH_INVALIDATE;
    const auto& windows = adapter().directory().rmr_by_key;
    if (const auto found = windows.find(arrival.value); found != windows.end())
      found->second->forget_binding();
  }
  count_arrival(counter, arrival.length);
}

void Endpoint::shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept {
  Work& work = configuration_.srq->take(receive);
  work.tag.endpoint = handle();
  work.subject = this;
  ++held_receives_;
  deliver_receive(work, arrival);
  if (watching_receives_) check_watermarks();
}

void Endpoint::shared_receive_seen() noexcept {
  --held_receives_;
  configuration_.srq->retire_one();
}

void Endpoint::check_watermarks() noexcept {
  const auto above = [this](DAT_COUNT watermark) {
    return watermark != DAT_WATERMARK_INFINITE && held_receives_ > watermark;
  };
  if (above(soft_watermark_)) {
    soft_watermark_ = DAT_WATERMARK_INFINITE;  // it fires once
    adapter().post_async(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (above(hard_watermark_) && streaming_ && end(DAT_CONNECTION_EVENT_BROKEN)) {
    log(Log::Error,
        "%s: connection with %s broken: it holds more than its hard watermark of %d shared receives",
        adapter().name(), peer_name().data(), hard_watermark_);
  }
}

void Endpoint::note_failure(const Work& work) noexcept {
  if (work.operation == DAT_DTO_BIND_MW) {
    if (Rmr* rmr = adapter().find<Rmr>(work.subject)) rmr->discard_window_soon();
  }
  if (!end(DAT_CONNECTION_EVENT_BROKEN)) return;
  log(Log::Error, "%s: %s with peer %s failed: %s", adapter().name(), operation_name(work.operation),
      peer_name().data(), status_text(work.status));
}

void Endpoint::failed(const char* cause) noexcept {
  adapter().count(DCNT_IA_ASYNC_QP_ERROR);
  // With a shared queue, the end of a connection posts this same event.
  if (!configuration_.srq || !connection_)
    adapter().post_async(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
  if (!end(DAT_CONNECTION_EVENT_BROKEN)) return;
  log(Log::Error, "%s: connection with %s broken: %s", adapter().name(), peer_name().data(), cause);
}

// The core makes every flush itself: devices differ in which they report, and when.
void Endpoint::flush() noexcept {
  while (!requests_.idle()) request_done(DAT_DTO_ERR_FLUSHED);
  while (!receives_.idle()) receive_done({.status = DAT_DTO_ERR_FLUSHED});
}

}  // namespace dapl
