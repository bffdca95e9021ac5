// The endpoint's state machine. Every attempt and connection ends through end() and finish(), whoever
// notices first, which is why each has exactly one closing event.
#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

DAT_EVENT_NUMBER event_for(Ending ending) {
  switch (ending) {
    case Ending::Disconnected: return DAT_CONNECTION_EVENT_DISCONNECTED;
    case Ending::PeerRejected: return DAT_CONNECTION_EVENT_PEER_REJECTED;
    case Ending::NonPeerRejected: return DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
    case Ending::Unreachable: return DAT_CONNECTION_EVENT_UNREACHABLE;
    default: return DAT_CONNECTION_EVENT_BROKEN;
  }
}

// DAT allows only some events in each state.
DAT_EVENT_NUMBER fitted(DAT_EVENT_NUMBER event, DAT_EP_STATE state) {
  const bool closed = event == DAT_CONNECTION_EVENT_DISCONNECTED;
  switch (state) {
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
      return closed || event == DAT_CONNECTION_EVENT_BROKEN ? DAT_CONNECTION_EVENT_NON_PEER_REJECTED : event;
    case DAT_EP_STATE_COMPLETION_PENDING: return DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
    case DAT_EP_STATE_DISCONNECT_PENDING: return DAT_CONNECTION_EVENT_DISCONNECTED;
    default: return closed ? event : DAT_CONNECTION_EVENT_BROKEN;
  }
}

bool pending(DAT_EP_STATE state) {
  return state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING || state == DAT_EP_STATE_COMPLETION_PENDING;
}

const char* activity(DAT_EP_STATE state) {
  if (state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING) return "connect to";
  return state == DAT_EP_STATE_COMPLETION_PENDING ? "accept from" : "connection with";
}

// Checks are counted rather than timed, so that a stall of the whole host does not use them up.
constexpr int kAcknowledgementChecks = 50;
constexpr std::chrono::milliseconds kAcknowledgementCheckInterval{1};

constexpr DAT_RETURN kNoZone = failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PZ);

}  // namespace

AddressText Endpoint::peer_name() const noexcept { return adapter().manager().describe(remote_address_); }

LocalEnd Endpoint::local_end(ConnectionEvents& events) const {
  return {*queue_pair_, events, static_cast<uint32_t>(configuration_.attributes.max_rdma_read_in),
          static_cast<uint32_t>(configuration_.attributes.max_rdma_read_out), spec_.datagram};
}

// The state changes first, because the manager may report from within `begin`.
template <class Begin>
void Endpoint::begin_connection(DAT_EP_STATE pending_state, Begin begin) {
  for (auto& notice : spare_notices_) {
    if (!notice) notice = std::make_unique<Notice>();
  }
  const DAT_EP_STATE before = state_;
  set_state(pending_state);
  active_ = pending_state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
  try {
    begin();
  } catch (...) {
    set_state(before);
    spare_notices_ = {};
    throw;
  }
}

void Endpoint::connect(DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                       DAT_COUNT data_size, DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
  const ConnectionManager& manager = adapter().manager();
  require_argument(address != nullptr, 2);
  require_argument(timeout != 0 || spec_.datagram, 4);
  const PrivateData private_data =
      private_data_argument(data_size, data, manager.info().connect_data_limit, 5);
  require(qos == DAT_QOS_BEST_EFFORT && flags == DAT_CONNECT_DEFAULT_FLAG, kNotSupported);
  start_connect(manager.parse_address(*address), qualifier, timeout, private_data);
}

void Endpoint::connect_like(DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout, DAT_COUNT data_size,
                            DAT_PVOID data, DAT_QOS qos) {
  const auto& model = adapter().get<Endpoint>(model_handle);
  require_argument(timeout != 0, 3);
  const PrivateData private_data =
      private_data_argument(data_size, data, adapter().manager().info().connect_data_limit, 4);
  require(qos == DAT_QOS_BEST_EFFORT, kNotSupported);
  model.require_state(model.streaming_);
  require_argument(model.active_, 2);  // an accepted endpoint's peer is not listening
  start_connect(model.remote_address_, model.remote_port_, timeout, private_data);
}

void Endpoint::connect_to_port(DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout, DAT_COUNT data_size,
                               DAT_PVOID data) {
  const ConnectionManager& manager = adapter().manager();
  require(manager.info().ip_addressed, kNotSupported);
  require_argument(address != nullptr, 2);
  require_argument(timeout != 0, 3);
  const PrivateData private_data =
      private_data_argument(data_size, data, manager.info().connect_data_limit, 4);
  start_connect(manager.parse_address(*address), Address::from(*address).port(), timeout, private_data);
}

void Endpoint::start_connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                             PrivateData data) {
  require_state(spec_.datagram ? state_ != DAT_EP_STATE_DISCONNECTED : state_ == DAT_EP_STATE_UNCONNECTED);
  require(queue_pair_ != nullptr, kNoZone);
  if (spec_.datagram) {
    datagrams().connect(peer, qualifier, timeout, data);
  } else {
    begin_connection(DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, [&] {
      remote_address_ = peer;
      remote_port_ = qualifier;
      connection_ = adapter().manager().connect(peer, qualifier, local_end(*this), data);
    });
    if (timeout != DAT_TIMEOUT_INFINITE && pending(state_))
      deadline_.start(std::chrono::microseconds(timeout));
    adapter().count(DCNT_IA_CM_REQ_TX);
  }
  ++counters_[DCNT_EP_CONNECT];
}

void Endpoint::accept(PendingRequest& request, PrivateData data) {
  require(request.datagram == spec_.datagram, kInvalidHandle<Endpoint>);
  require(queue_pair_ != nullptr, kNoZone);
  if (spec_.datagram) {
    require_state(state_ != DAT_EP_STATE_DISCONNECTED);
    datagrams().accept(request, data);
    if (state_ != DAT_EP_STATE_CONNECTED) set_state(DAT_EP_STATE_UNCONNECTED);
    return;
  }
  begin_connection(DAT_EP_STATE_COMPLETION_PENDING, [&] {
    remote_address_ = request.peer;
    remote_port_ = request.connection->remote_port();
    local_port_ = request.qualifier;
    request.connection->accept(local_end(*this), data);
    connection_ = std::move(request.connection);
  });
  adapter().count(DCNT_IA_CM_REP_TX);
}

void Endpoint::exchange_finished(std::unique_ptr<Notice> notice, bool resolved) noexcept {
  if (resolved && state_ == DAT_EP_STATE_UNCONNECTED) set_state(DAT_EP_STATE_CONNECTED);
  if (configuration_.connection_evd) configuration_.connection_evd->push(std::move(notice));
}

void Endpoint::established(PrivateData data) noexcept {
  if (!pending(state_) || ending_) return;
  deadline_.stop();
  set_state(DAT_EP_STATE_CONNECTED);
  if (active_ && connection_) local_port_ = connection_->local_port();
  peer_data_.assign(active_ ? data : PrivateData{});
  adapter().count(active_ ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
  if (log_enabled(Log::Connection))
    log(Log::Connection, "%s: connected with %s", adapter().name(), peer_name().data());
  post_connection_event(DAT_CONNECTION_EVENT_ESTABLISHED, true);
}

void Endpoint::data_arrived() noexcept {
  if (state_ != DAT_EP_STATE_COMPLETION_PENDING || ending_) return;
  established({});
  confirm_.schedule();
}

void Endpoint::ended(Ending ending, const char* cause, PrivateData data) noexcept {
  if (!end(event_for(ending))) return;
  if (ending == Ending::Disconnected && adapter().device().info().disconnect_overtakes)
    acknowledgement_checks_ = kAcknowledgementChecks;
  if (ending_ == DAT_CONNECTION_EVENT_PEER_REJECTED) {
    peer_data_.assign(data);
    adapter().count(DCNT_IA_CM_USER_REJ_RX);
  }
  // A disconnect and a consumer's reject are the peer's choice, not failures.
  const bool routine =
      ending_ == DAT_CONNECTION_EVENT_DISCONNECTED || ending_ == DAT_CONNECTION_EVENT_PEER_REJECTED;
  if (!routine) adapter().count(DCNT_IA_CM_ERR);
  if (routine && !log_enabled(Log::Connection)) return;
  log(routine ? Log::Connection : Log::Error, "%s: %s %s, qualifier %" PRIu64 ", %s: %s", adapter().name(),
      activity(state_), peer_name().data(), active_ ? remote_port_ : local_port_,
      routine ? "ended" : "failed", cause);
}

void Endpoint::deadline_passed() {
  if (ending_) {
    finish_when_acknowledged();
  } else if (state_ == DAT_EP_STATE_DISCONNECT_PENDING) {
    log(Log::Warning,
        "%s: graceful disconnect from %s made no progress, so requests are flushed; DAPL_DRAIN_TIME_MS sets "
        "the wait",
        adapter().name(), peer_name().data());
    end(DAT_CONNECTION_EVENT_DISCONNECTED);
  } else if (end(DAT_CONNECTION_EVENT_TIMED_OUT)) {
    adapter().count(DCNT_IA_CM_ERR_TIMEOUT);
    log(Log::Error,
        "%s: connect to %s, qualifier %" PRIu64 ", timed out while %s; check that the peer is up and accepts",
        adapter().name(), peer_name().data(), remote_port_, connection_->stage().c_str());
  }
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS flags) {
  require_argument(flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG, 2);
  // Other peers share a datagram endpoint's queue pair.
  if (spec_.datagram || state_ == DAT_EP_STATE_DISCONNECTED) return;
  const bool graceful = flags == DAT_CLOSE_GRACEFUL_FLAG;
  require_state(streaming_ || pending(state_) || (state_ == DAT_EP_STATE_DISCONNECT_PENDING && !graceful));
  ++counters_[DCNT_EP_DISCONNECT];
  if (graceful && streaming_ && !ending_ && !requests_.idle()) {
    begin_drain();
  } else {
    end_now();
  }
}

void Endpoint::begin_drain() {
  configuration_.request_evd->observe();
  set_state(DAT_EP_STATE_DISCONNECT_PENDING);
  drain_progressed();
}

void Endpoint::drain_progressed() noexcept {
  if (requests_.idle()) {
    end(DAT_CONNECTION_EVENT_DISCONNECTED);
  } else if (!ending_) {
    deadline_.start(adapter().drain_time());
  }
}

// True if this is the first word of the end, which is the one that counts.
bool Endpoint::end(DAT_EVENT_NUMBER event) noexcept {
  const bool endable = state_ == DAT_EP_STATE_UNCONNECTED || pending(state_) ||
                       state_ == DAT_EP_STATE_CONNECTED || state_ == DAT_EP_STATE_DISCONNECT_PENDING;
  if (ending_ || !endable || !queue_pair_) return false;
  ending_ = fitted(event, state_);
  finish_.schedule();
  return true;
}

// The consumer's own doing is reported as a disconnect in any state.
void Endpoint::end_now() noexcept {
  if (!ending_) ending_ = DAT_CONNECTION_EVENT_DISCONNECTED;
  finish();
}

// A peer often disconnects as soon as it has our last message. Halting at once could flush that send, though
// it has arrived.
void Endpoint::finish_when_acknowledged() noexcept {
  const auto waiting = [this] { return acknowledgement_checks_ != 0 && !requests_.idle(); };
  if (waiting()) configuration_.request_evd->collect();
  if (!waiting()) return finish();
  connection_.reset();
  --acknowledgement_checks_;
  deadline_.start(kAcknowledgementCheckInterval);
}

void Endpoint::finish() noexcept {
  if (state_ == DAT_EP_STATE_DISCONNECTED) return;
  const bool had_connection = spare_notices_.back() != nullptr;
  acknowledgement_checks_ = 0;
  queue_pair_->halt();
  connection_.reset();
  deadline_.stop();
  if (state_ == DAT_EP_STATE_DISCONNECT_PENDING) configuration_.request_evd->stop_observing();
  set_state(DAT_EP_STATE_DISCONNECTED);
  // Before the event, so that whoever sees it finds every operation completed.
  flush();
  if (!had_connection) return;
  post_connection_event(*ending_, ending_ == DAT_CONNECTION_EVENT_PEER_REJECTED);
  spare_notices_ = {};
  // Tells the consumer that this endpoint takes no more from the shared queue. Not every device would.
  if (configuration_.srq) adapter().post_async(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
}

void Endpoint::post_connection_event(DAT_EVENT_NUMBER event, bool with_data) noexcept {
  std::unique_ptr<Notice> notice = std::move(spare_notices_[spare_notices_[0] ? 0 : 1]);
  Evd* const evd = configuration_.connection_evd.get();
  // However short the EVD, it takes both events of each endpoint that uses it.
  if (evd == nullptr) return;
  if (!evd->has_room(spare_notices_.size() * evd->users()) && !evd->drop_event_of_freed_endpoint()) return;
  notice->event.event_number = event;
  notice->event.event_data.connect_event_data = {handle(), with_data ? peer_data_.size() : 0,
                                                 with_data ? peer_data_.pointer() : nullptr};
  ++evd->counters()[DCNT_EVD_CONN_CALLBACK];
  evd->push(std::move(notice));
}

}  // namespace dapl
