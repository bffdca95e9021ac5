#include "dapl/endpoint/connection.h"

#include <algorithm>
#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/async_evd.h"

namespace dapl {
namespace {

// Checks are counted rather than timed, so that a stall of the whole host does not use them up.
constexpr int kAcknowledgementChecks = 50;
constexpr int kAcknowledgementChecksIfSuppressed = 2;
constexpr Clock::duration kCheckInterval = std::chrono::milliseconds(1);
constexpr int kChecksPerDrainTime = 8;
constexpr Clock::duration kShortestFlushWait = std::chrono::microseconds(100);
// A device reports one of any 16 requests, so these few tell when its next completion is due.
constexpr uint32_t kRequestsToSurvey = 64;

DAT_EVENT_NUMBER event_for(Ending ending) {
  switch (ending) {
    case Ending::Disconnected:
    case Ending::Vanished: return DAT_CONNECTION_EVENT_DISCONNECTED;
    case Ending::PeerRejected: return DAT_CONNECTION_EVENT_PEER_REJECTED;
    case Ending::NonPeerRejected:
    case Ending::NoListener: return DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
    case Ending::Unreachable: return DAT_CONNECTION_EVENT_UNREACHABLE;
    case Ending::TimedOut: return DAT_CONNECTION_EVENT_TIMED_OUT;
    default: return DAT_CONNECTION_EVENT_BROKEN;
  }
}

// DAT allows only some events in each state.
DAT_EVENT_NUMBER fitted(DAT_EVENT_NUMBER event, ConnectionState state) {
  const bool closed = event == DAT_CONNECTION_EVENT_DISCONNECTED;
  switch (state) {
    case ConnectionState::Connecting:
      return closed || event == DAT_CONNECTION_EVENT_BROKEN ? DAT_CONNECTION_EVENT_NON_PEER_REJECTED : event;
    case ConnectionState::Accepting: return DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
    case ConnectionState::Draining: return DAT_CONNECTION_EVENT_DISCONNECTED;
    default: return closed ? event : DAT_CONNECTION_EVENT_BROKEN;
  }
}

const char* activity(ConnectionState state) {
  if (state == ConnectionState::Connecting) return "connect to";
  return state == ConnectionState::Accepting ? "accept from" : "connection with";
}

}  // namespace

EndpointConnection::EndpointConnection(Endpoint& endpoint, std::atomic<State>& state)
    : state_(state),
      endpoint_(endpoint),
      advance_(endpoint.adapter().control(), [this] { advance(); }),
      next_check_(endpoint.adapter().loop(), [this] { advance(); }) {}

void EndpointConnection::require_state(bool acceptable) const { require(acceptable, refusal_in(state())); }

void EndpointConnection::set_state(State to) noexcept {
  assert(endpoint_.lane().held() && is_legal_transition(state(), to));
  if (log_enabled(Log::State)) {
    log(Log::State, "%s: endpoint %p: %s -> %s", endpoint_.adapter().name(), endpoint_.handle(),
        name_of(state()), name_of(to));
  }
  state_.store(to, std::memory_order_release);
}

bool EndpointConnection::change(State from, State to) noexcept {
  const Guard guard(endpoint_.lane());
  if (state() != from) return false;
  set_state(to);
  return true;
}

ErrorText EndpointConnection::peer_name() const noexcept {
  const AddressText address = endpoint_.adapter().manager().describe(remote_address_);
  if (peer_process_.known())
    return formatted("%s, %s, qualifier %" PRIu64, address.data(), describe(peer_process_).data(),
                     qualifier_);
  if (requester_port_ != 0)
    return formatted("%s port %u, qualifier %" PRIu64, address.data(), requester_port_, qualifier_);
  return formatted("%s, qualifier %" PRIu64, address.data(), qualifier_);
}

DAT_PORT_QUAL EndpointConnection::active_port() const {
  if (!connection_) return last_active_port_;
  return active_ ? connection_->local_port() : connection_->remote_port();
}

std::string EndpointConnection::stage() const {
  if (state() == State::Connecting) return attempt_->stage();
  return state() == State::Accepting && connection_ ? connection_->stage() : "";
}

// The state changes first, because the manager may report from within `start`.
template <class Begin>
void EndpointConnection::begin(State from, State pending, const Address& peer, DAT_CONN_QUAL qualifier,
                               const Connection* request, Begin start) {
  Events events{std::make_unique<PrivateDataEvent>(), std::make_unique<PrivateDataEvent>(),
                endpoint_.configuration().srq ? std::make_unique<NonDtoEvent>() : nullptr};
  auto peer_data = pending == State::Connecting ? std::make_shared<StoredData>() : nullptr;
  {
    const Guard guard(endpoint_.lane());
    require_state(state() == from);
    set_state(pending);
    active_ = pending == State::Connecting;
    began_ = Clock::now();
    operation_failed_ = false;
    remote_address_ = peer;
    qualifier_ = qualifier;
    requester_port_ = request != nullptr ? request->remote_port() : 0;
    peer_process_ = request != nullptr ? request->peer_process() : ProcessIdentity{};
    peer_data_ = std::move(peer_data);
    events_ = std::move(events);
  }
  try {
    start();
  } catch (...) {
    attempt_.reset();
    const Guard guard(endpoint_.lane());
    if (state() == pending) set_state(from);
    events_ = {};
    throw;
  }
}

void EndpointConnection::connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                                 PrivateData data) {
  begin(State::Unconnected, State::Connecting, peer, qualifier, nullptr, [&] {
    attempt_ = std::make_unique<ConnectAttempt>(endpoint_.adapter(), endpoint_.local_end(*this), connection_);
    attempt_->start(peer, qualifier, timeout, data);
  });
  endpoint_.adapter().count(DCNT_IA_CM_REQ_TX);
}

void EndpointConnection::accept(PendingRequest& request, PrivateData data) {
  const State from =
      state() == State::PassivePending || state() == State::TentativePending ? state() : State::Unconnected;
  begin(from, State::Accepting, request.peer, request.qualifier, request.connection.get(), [&] {
    request.connection->accept(endpoint_.local_end(*this), data);
    connection_ = std::move(request.connection);
  });
  endpoint_.adapter().count(DCNT_IA_CM_REP_TX);
}

void EndpointConnection::established(PrivateData data) noexcept {
  const Guard guard(endpoint_.lane());
  if (state() != State::Connecting && state() != State::Accepting) return;
  if (active_) peer_data_->assign(data);
  if (active_ && connection_) peer_process_ = connection_->peer_process();
  establish();
}

void EndpointConnection::data_arrived() noexcept {
  if (state() != State::Accepting) return;
  established_by_data_ = true;
  establish();
}

void EndpointConnection::establish() noexcept {
  set_state(State::Connected);
  endpoint_.adapter().count(active_ ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
  if (log_enabled(Log::Connection))
    log(Log::Connection, "%s: connected with %s", endpoint_.adapter().name(), peer_name().data());
  post_event(std::move(events_.established), DAT_CONNECTION_EVENT_ESTABLISHED, true);
  advance_.schedule();
}

void EndpointConnection::ended(Ending ending, const char* cause, PrivateData data) noexcept {
  if (ending == Ending::NoListener && attempt_ && attempt_->ask_again()) return;
  const Guard guard(endpoint_.lane());
  // The timer of a connect may fire just after its success.
  if (ending == Ending::TimedOut && state() != State::Connecting) return;
  if (ending == Ending::PeerRejected && state() == State::Connecting) {
    peer_data_->assign(data);
    endpoint_.adapter().count(DCNT_IA_CM_USER_REJ_RX);
  }
  ended_on_lane(ending, cause);
}

void EndpointConnection::ended_on_lane(Ending ending, const char* cause) noexcept {
  Adapter& adapter = endpoint_.adapter();
  connection_ended_ = true;
  const DAT_EVENT_NUMBER reported = event_for(ending);
  const bool overtaken =
      reported == DAT_CONNECTION_EVENT_DISCONNECTED && adapter.device().info().disconnect_overtakes;
  if (!end(reported, overtaken ? State::AwaitingAcks : State::Stopping)) return;
  peer_vanished_ = ending == Ending::Vanished && ended_in_ == State::Connected;

  // A disconnect and a consumer's reject are the peer's choice, not failures.
  const bool routine = closing_event_ == DAT_CONNECTION_EVENT_DISCONNECTED ||
                       closing_event_ == DAT_CONNECTION_EVENT_PEER_REJECTED;
  if (!routine) adapter.count(ending == Ending::TimedOut ? DCNT_IA_CM_ERR_TIMEOUT : DCNT_IA_CM_ERR);
  if (routine && !log_enabled(Log::Connection)) return;
  const char* const outcome = routine ? "ended: " : ending == Ending::TimedOut ? "" : "failed: ";
  log(routine ? Log::Connection : Log::Error, "%s: %s %s, %s%s", adapter.name(), activity(ended_in_),
      peer_name().data(), outcome, cause);
}

bool EndpointConnection::end(DAT_EVENT_NUMBER event, State first_step) noexcept {
  if (endpoint_.queue_pair() == nullptr || is_ending(state()) || is_held_by_listener(state())) return false;
  ended_in_ = state();
  closing_event_ = fitted(event, ended_in_);
  set_state(first_step);
  advance_.schedule();
  return true;
}

void EndpointConnection::disconnect(bool graceful) {
  const State before = state();
  if (before == State::Disconnected || (graceful && before == State::Draining)) return;
  require_state(before >= State::Connecting);
  {
    const Guard guard(endpoint_.lane());
    ++endpoint_.counters()[DCNT_EP_DISCONNECT];
    if (graceful) endpoint_.collect_requests();
    if (graceful && state() == State::Connected && !endpoint_.requests().idle()) {
      endpoint_.configuration().request_evd->poller().start_background_polling();
      drain_ = Drain{};
      set_state(State::Draining);
      endpoint_.queue_pair()->report_all_requests();
      return check_drain();
    }
    if (graceful && state() == State::AwaitingAcks) return;
  }
  end_now();
}

void EndpointConnection::request_completed() noexcept {
  if (state() != State::Draining) return;
  drain_->completed_any = true;
  if (endpoint_.requests().idle()) end(DAT_CONNECTION_EVENT_DISCONNECTED, State::Stopping);
}

void EndpointConnection::check_drain() noexcept {
  const QueuePair& queue_pair = *endpoint_.queue_pair();
  const uint64_t moved = queue_pair.bytes_moved();
  const bool bytes_progressed = std::exchange(drain_->bytes_moved, moved) != moved;
  if (std::exchange(drain_->completed_any, false) || bytes_progressed) drain_->stalled = {};

  const uint64_t bytes = endpoint_.requests().survey(kRequestsToSurvey).bytes;
  const Clock::duration limit =
      endpoint_.adapter().drain_time() + queue_pair.time_to_complete(std::min<uint64_t>(bytes, UINT32_MAX));
  if (drain_->stalled < limit) {
    const Clock::duration interval = std::max(limit / kChecksPerDrainTime, kCheckInterval);
    drain_->stalled += interval;
    next_check_.start(interval);
  } else if (end(DAT_CONNECTION_EVENT_DISCONNECTED, State::Stopping)) {
    log(Log::Warning,
        "%s: graceful disconnect from %s made no progress for %.3g s, so requests are flushed; "
        "DAPL_DRAIN_TIME_MS sets the wait",
        endpoint_.adapter().name(), peer_name().data(), std::chrono::duration<double>(limit).count());
  }
}

// A peer often disconnects as soon as it has our last message. Stopping at once could flush that send, though
// it has arrived. No completion tells when a suppressed request has been acknowledged, so those get a moment.
bool EndpointConnection::acknowledgements_pending() noexcept {
  endpoint_.collect_requests();
  const OperationQueue::Totals requests = endpoint_.requests().survey(kRequestsToSurvey);
  const bool all_suppressed = requests.suppressed == requests.count && requests.count != kRequestsToSurvey;
  return requests.count != 0 &&
         ++acknowledgement_checks_ <=
             (all_suppressed ? kAcknowledgementChecksIfSuppressed : kAcknowledgementChecks);
}

// Takes every step that is due. Only this lock's holder leaves a state in which the end has been decided.
void EndpointConnection::advance() noexcept {
  release_handshake();
  if (state() == State::Draining || state() == State::AwaitingAcks) {
    const Guard guard(endpoint_.lane());
    if (state() == State::Draining && !next_check_.running()) check_drain();
    if (state() == State::AwaitingAcks) {
      if (acknowledgements_pending()) return next_check_.start(kCheckInterval);
      set_state(State::Stopping);
    }
  }
  if (state() == State::Stopping) stop_queue_pair();
  if (state() != State::Flushing) return;
  Guard guard(endpoint_.lane());
  device_has_flushed(guard) ? finish(guard) : next_check_.start(next_flush_wait());
}

// Frees what the connection no longer needs. A report cannot, since the reporter is among that.
void EndpointConnection::release_handshake() noexcept {
  const State now = state();
  if (now != State::Connecting) attempt_.reset();
  if (established_by_data_.exchange(false) && connection_) connection_->established_by_data();
  const bool handshake_only = endpoint_.adapter().manager().info().handshake_only;
  if ((now == State::AwaitingAcks && connection_ended_) || (now == State::Connected && handshake_only))
    close_connection();
}

void EndpointConnection::close_connection() noexcept {
  last_active_port_ = active_port();
  connection_.reset();
}

void EndpointConnection::stop_queue_pair() noexcept {
  {
    const Guard guard(endpoint_.lane());
    endpoint_.queue_pair()->halt();
    set_state(State::Flushing);
  }
  endpoint_.queue_pair()->move_to_error();
  attempt_.reset();
  close_connection();
  flush_began_ = Clock::now();
  flush_waits_ = {};
}

Clock::duration EndpointConnection::next_flush_wait() noexcept {
  const Clock::duration wait = std::max(kShortestFlushWait, flush_waits_ / 16);
  flush_waits_ += wait;
  return wait;
}

// The clock alone would let a stalled host use up the time, and the sum alone waits that ended early.
bool EndpointConnection::device_has_flushed(Guard& guard) noexcept {
  QueuePair& queue_pair = *endpoint_.queue_pair();
  const Clock::duration waited = std::min(Clock::now() - flush_began_, flush_waits_);
  return queue_pair.drain(guard) || waited >= queue_pair.time_to_flush();
}

// A failed operation makes the peer or the driver close the connection, and the news of that can be read
// before the completion is.
DAT_EVENT_NUMBER EndpointConnection::closing_event() const {
  const bool overtaken = operation_failed_ && connection_ended_ && ended_in_ == State::Connected;
  return overtaken ? DAT_CONNECTION_EVENT_BROKEN : closing_event_;
}

void EndpointConnection::finish(Guard& guard) noexcept {
  Adapter& adapter = endpoint_.adapter();
  next_check_.stop();
  advance_.cancel();
  if (drain_) endpoint_.configuration().request_evd->poller().stop_background_polling();
  drain_.reset();
  acknowledgement_checks_ = 0;
  set_state(State::Disconnected);
  // Before the event, so that whoever sees it finds every operation completed.
  while (endpoint_.flush_some()) guard.let_others_in();

  const DAT_EVENT_NUMBER event = closing_event();
  // Open MPI ends by a close that is refused, and then exits with its connections open. That is no failure.
  peer_vanished_ = peer_vanished_ && endpoint_.flushed_any() && !adapter.close_requested();
  if (event != closing_event_) {
    log(Log::Error, "%s: connection with %s broken: an operation has failed; see its completion",
        adapter.name(), peer_name().data());
  } else if (peer_vanished_) {
    log(Log::Error,
        "%s: peer %s went without a disconnect while operations were posted; it has exited or was killed",
        adapter.name(), peer_name().data());
  }
  Events events = std::exchange(events_, {});
  post_event(std::move(events.closed), event, event == DAT_CONNECTION_EVENT_PEER_REJECTED);
  // Tells the consumer that this endpoint takes no more from the shared queue. Not every device would.
  if (!events.left_srq) return;
  events.left_srq->reserved_for = endpoint_.handle();
  post_async(adapter, std::move(events.left_srq), DAT_ASYNC_ERROR_EP_BROKEN, endpoint_.handle(),
             DAT_EP_OTHER_ERROR);
}

// There is no entry if no connection had begun.
void EndpointConnection::post_event(std::unique_ptr<PrivateDataEvent> entry, DAT_EVENT_NUMBER event,
                                    bool with_data) noexcept {
  if (!entry) return;
  entry->event.event_number = event;
  entry->reserved_for = endpoint_.handle();
  if (with_data) entry->data = peer_data_;
  endpoint_.post_connection_event(std::move(entry));
}

void EndpointConnection::end_now() noexcept {
  assert(endpoint_.adapter().control().held());
  if (state() == State::Disconnected) return;
  {
    const Guard guard(endpoint_.lane());
    if (is_held_by_listener(state())) set_state(State::Unconnected);
    // A datagram queue pair takes shared receives even while it is unconnected.
    if (state() == State::Unconnected && endpoint_.requests().idle() && endpoint_.receives().idle() &&
        !endpoint_.is_datagram())
      return set_state(State::Disconnected);
    if (!is_ending(state())) {
      // The consumer's own doing is reported as a disconnect in any state.
      ended_in_ = state();
      closing_event_ = DAT_CONNECTION_EVENT_DISCONNECTED;
    }
    if (state() < State::Stopping) set_state(State::Stopping);
  }
  release_handshake();
  if (state() == State::Stopping) stop_queue_pair();
  Guard guard(endpoint_.lane());
  while (!device_has_flushed(guard)) endpoint_.await_completion(guard, next_flush_wait());
  finish(guard);
}

void EndpointConnection::catch_up() noexcept {
  if (state() > State::AwaitingAcks) end_now();
}

void EndpointConnection::reset() noexcept {
  connection_ended_ = false;
  peer_vanished_ = false;
  set_state(State::Unconnected);
}

}  // namespace dapl
