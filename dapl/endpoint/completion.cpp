// Failures, flushes, and the completions that are rare.
#include "dapl/endpoint/completion.h"

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/event/async_evd.h"

namespace dapl {

void Endpoint::complete_request(Status status) noexcept {
  Operation& request = requests_.pop_oldest();
  request.status = status;
  if (status != DAT_DTO_SUCCESS) note_failure(request);
  if (status == DAT_DTO_SUCCESS && request.suppressed()) {
    requests_.release(request);
  } else {
    request_evd_->push(request);
  }
}

// A failure, a datagram, or a connection that is draining or ending.
[[gnu::noinline]] void Endpoint::request_done_slow(Status status) noexcept {
  if (connection_.state() == ConnectionState::Disconnected) return;
  complete_request(status);
  connection_.request_completed();
}

[[gnu::noinline]] void Endpoint::complete_receive(Operation& receive, Arrival arrival) noexcept {
  Evd& evd = *receive_evd_;
  receive.status = arrival.status;
  if (arrival.status != DAT_DTO_SUCCESS) {
    receive.length = 0;
    note_failure(receive);
    return evd.push(receive);
  }
  if (connection_.state() != ConnectionState::Connected) {
    // Data can overtake the end of the handshake. Where one EVD takes both events, ESTABLISHED comes first.
    connection_.data_arrived();
    evd.empty_inbox();
  }

  DAT_EP_COUNTERS counter = DCNT_EP_RECV;
  if (spec_.datagram) {
    receive.kind = DAT_IB_DTO_RECV_UD;
    counter = DCNT_EP_RECV_UD;
  } else if (arrival.kind == Arrival::Kind::WriteWithImmediate) {
    receive.kind = DAT_IB_DTO_RECV_IMMED;
    counter = DCNT_EP_RECV_RDMA_IMM;
  } else if (arrival.kind == Arrival::Kind::SendWithImmediate) {
    receive.kind = DAT_IB_DTO_RECV_MSG_IMMED;
    counter = DCNT_EP_RECV_IMM;
  } else if (arrival.kind == Arrival::Kind::SendWithInvalidate) {
    receive.kind = DAT_DTO_RECEIVE_WITH_INVALIDATE;
    Rmr::note_invalidated(adapter(), arrival.value);
  }
  receive.length = arrival.length;
  receive.value = arrival.value;
  count(counter, arrival.length);
  evd.push(receive);
}

void Endpoint::note_failure(const Operation& operation) noexcept {
  if (operation.kind == DAT_DTO_BIND_MW) Rmr::note_failed_bind(adapter(), operation.rmr, operation.value);
  if (operation.status == DAT_DTO_ERR_FLUSHED) {
    flushed_any_ = true;
  } else {
    connection_.note_failed_operation();
  }
  if (!connection_.fail()) return;
  const bool silent = operation.status == DAT_DTO_ERR_TRANSPORT;
  const ErrorText link = silent ? adapter().link_fault() : ErrorText{};
  log(Log::Error, "%s: %s with peer %s failed: %s%s", adapter().name(), operation_name(operation.kind),
      connection_.peer_name().data(), link[0] != '\0' ? link.data() : status_text(operation.status),
      silent && link[0] == '\0' ? adapter().manager().info().advice_on_silence.c_str() : "");
}

void Endpoint::failed(const char* cause) noexcept {
  const ConnectionState state = connection_.state();
  if (state > ConnectionState::Stopping) return;
  adapter().count(DCNT_IA_ASYNC_QP_ERROR);
  // With a shared queue, the end of a connection posts this same event.
  if (!configuration_.srq || state < ConnectionState::Connecting)
    post_async(adapter(), DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
  if (!connection_.fail()) return;
  log(Log::Error, "%s: connection with %s broken: %s", adapter().name(), connection_.peer_name().data(),
      cause);
}

// The core makes every flush itself: devices differ in which they report, and when.
bool Endpoint::flush_some() noexcept {
  constexpr int kFlushBatch = 256;
  assert(connection_.state() == ConnectionState::Disconnected);
  for (int i = 0; i < kFlushBatch; ++i) {
    if (!requests_.idle()) {
      complete_request(DAT_DTO_ERR_FLUSHED);
    } else if (!receives_.idle()) {
      complete_receive(receives_.pop_oldest(), {.status = DAT_DTO_ERR_FLUSHED});
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace dapl
