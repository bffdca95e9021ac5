#include "dapl/endpoint/connection.h"

#include <sched.h>

#include <algorithm>
#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

// Checks are counted rather than timed, so that a stall of the whole host does not use them up.
constexpr int kAcknowledgementChecks = 50;
constexpr Clock::duration kCheckInterval = std::chrono::milliseconds(1);
constexpr int kChecksPerDrainTime = 8;
constexpr std::chrono::microseconds kFlushCheckInterval{100};

DAT_EVENT_NUMBER event_for(Ending ending) {
  switch (ending) {
    case Ending::Disconnected: return DAT_CONNECTION_EVENT_DISCONNECTED;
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

EndpointConnection::EndpointConnection(Endpoint& endpoint)
    : endpoint_(endpoint),
      lane_step_(endpoint.lane(), [this] { step_on_lane(); }),
      next_check_(endpoint.lane(), [this] { state() == State::Draining ? check_drain() : step_on_lane(); }),
      control_step_(endpoint.adapter().control(), [this] { step_under_control(); }) {}

void EndpointConnection::require_state(bool acceptable) const { require(acceptable, refusal_in(state())); }

bool EndpointConnection::change(State from, State to) noexcept {
  assert(is_legal_transition(from, to));
  if (State expected = from; !state_.compare_exchange_strong(expected, to)) return false;
  log(Log::State, "%s: endpoint %p: %s -> %s", endpoint_.adapter().name(), endpoint_.handle(), name_of(from),
      name_of(to));
  return true;
}

AddressText EndpointConnection::peer_name() const noexcept {
  return endpoint_.adapter().manager().describe(remote_address_);
}

DAT_PORT_QUAL EndpointConnection::active_port() const {
  if (!connection_) return last_active_port_;
  return active_ ? connection_->local_port() : connection_->remote_port();
}

bool EndpointConnection::handshake_only() const {
  return endpoint_.adapter().manager().info().handshake_only;
}

std::string EndpointConnection::stage() const {
  if (state() == State::Connecting) return attempt_->stage();
  return state() == State::Accepting && connection_ ? connection_->stage() : "";
}

// The state changes first, because the manager may report from within `start`.
template <class Begin>
void EndpointConnection::begin(State from, State pending, const Address& peer, DAT_CONN_QUAL qualifier,
                               Begin start) {
  Notices notices{std::make_unique<PrivateDataNotice>(), std::make_unique<PrivateDataNotice>(),
                  endpoint_.configuration().srq ? std::make_unique<Notice>() : nullptr};
  auto peer_data = std::make_shared<StoredData>();
  {
    const Guard guard(endpoint_.lane());
    require_state(change(from, pending));
    active_ = pending == State::Connecting;
    began_ = Clock::now();
    operation_failed_ = false;
    remote_address_ = peer;
    qualifier_ = qualifier;
    peer_data_ = std::move(peer_data);
    notices_ = std::move(notices);
  }
  try {
    start();
  } catch (...) {
    const Guard guard(endpoint_.lane());
    change(pending, from);
    notices_ = {};
    attempt_.reset();
    throw;
  }
}

void EndpointConnection::connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                                 PrivateData data) {
  begin(State::Unconnected, State::Connecting, peer, qualifier, [&] {
    attempt_ = std::make_unique<ConnectAttempt>(endpoint_.adapter(), endpoint_.local_end(*this), connection_);
    attempt_->start(peer, qualifier, timeout, data);
  });
  endpoint_.adapter().count(DCNT_IA_CM_REQ_TX);
}

void EndpointConnection::accept(PendingRequest& request, PrivateData data) {
  const State from =
      state() == State::PassivePending || state() == State::TentativePending ? state() : State::Unconnected;
  begin(from, State::Accepting, request.peer, request.qualifier, [&] {
    request.connection->accept(endpoint_.local_end(*this), data);
    connection_ = std::move(request.connection);
  });
  endpoint_.adapter().count(DCNT_IA_CM_REP_TX);
}

void EndpointConnection::established(PrivateData data) noexcept {
  const State pending = active_ ? State::Connecting : State::Accepting;
  if (state() != pending) return;
  if (active_) peer_data_->assign(data);
  if (!change(pending, State::Established)) return;
  endpoint_.adapter().count(active_ ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
  if (log_enabled(Log::Connection))
    log(Log::Connection, "%s: connected with %s", endpoint_.adapter().name(), peer_name().data());
  lane_step_.schedule();
  if (active_ || handshake_only()) control_step_.schedule();
}

void EndpointConnection::data_arrived() noexcept {
  if (state() != State::Accepting) return;
  established({});
  established_by_data_ = true;
  control_step_.schedule();
}

void EndpointConnection::announce() noexcept {
  assert(endpoint_.lane().held());
  if (change(State::Established, State::Connected))
    post_event(std::move(notices_.established), DAT_CONNECTION_EVENT_ESTABLISHED, true);
}

void EndpointConnection::ended(Ending ending, const char* cause, PrivateData data) noexcept {
  Adapter& adapter = endpoint_.adapter();
  if (ending == Ending::NoListener && attempt_ && attempt_->ask_again()) return;
  // The timer of a connect may fire just after its success.
  if (ending == Ending::TimedOut && state() != State::Connecting) return;
  connection_ended_ = true;
  control_step_.schedule();
  const bool overtaken = ending == Ending::Disconnected && adapter.device().info().disconnect_overtakes;
  if (!end(event_for(ending), overtaken ? State::AwaitingAcks : State::Halting)) return;

  const DAT_EVENT_NUMBER event = closing_event_;
  if (event == DAT_CONNECTION_EVENT_PEER_REJECTED) {
    peer_data_->assign(data);
    adapter.count(DCNT_IA_CM_USER_REJ_RX);
  }
  // A disconnect and a consumer's reject are the peer's choice, not failures.
  const bool routine =
      event == DAT_CONNECTION_EVENT_DISCONNECTED || event == DAT_CONNECTION_EVENT_PEER_REJECTED;
  if (!routine) adapter.count(ending == Ending::TimedOut ? DCNT_IA_CM_ERR_TIMEOUT : DCNT_IA_CM_ERR);
  if (routine && !log_enabled(Log::Connection)) return;
  const char* const verdict = routine ? "ended: " : ending == Ending::TimedOut ? "" : "failed: ";
  log(routine ? Log::Connection : Log::Error, "%s: %s %s, qualifier %" PRIu64 ", %s%s", adapter.name(),
      activity(ended_in_), peer_name().data(), qualifier_, verdict, cause);
}

// Gives the state that was left, if this caller is the first.
std::optional<ConnectionState> EndpointConnection::decide_end(State first_step) noexcept {
  for (State from = state(); !is_ending(from) && !is_held_by_listener(from); from = state()) {
    if (change(from, first_step)) return ended_in_ = from;
  }
  return std::nullopt;
}

bool EndpointConnection::end(DAT_EVENT_NUMBER event, State first_step) noexcept {
  if (endpoint_.queue_pair() == nullptr) return false;
  const std::optional<State> left = decide_end(first_step);
  if (!left) return false;
  closing_event_ = fitted(event, *left);
  lane_step_.schedule();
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
      if (change(State::Connected, State::Draining)) {
        endpoint_.queue_pair()->report_all_requests();
        return check_drain();
      }
    }
    if (graceful && state() == State::AwaitingAcks) return;
  }
  end_now();
}

void EndpointConnection::request_completed() noexcept {
  if (state() != State::Draining) return;
  drain_->completed_any = true;
  if (endpoint_.requests().idle()) end(DAT_CONNECTION_EVENT_DISCONNECTED, State::Halting);
}

void EndpointConnection::check_drain() noexcept {
  const QueuePair& queue_pair = *endpoint_.queue_pair();
  const uint64_t moved = queue_pair.bytes_moved();
  const bool bytes_progressed = std::exchange(drain_->bytes_moved, moved) != moved;
  if (std::exchange(drain_->completed_any, false) || bytes_progressed) drain_->stalled = {};

  const auto outstanding =
      static_cast<uint32_t>(std::min<uint64_t>(endpoint_.requests().posted().bytes, UINT32_MAX));
  const Clock::duration limit = endpoint_.adapter().drain_time() + queue_pair.time_to_complete(outstanding);
  if (drain_->stalled < limit) {
    const Clock::duration interval = std::max(limit / kChecksPerDrainTime, kCheckInterval);
    drain_->stalled += interval;
    next_check_.start(interval);
  } else if (end(DAT_CONNECTION_EVENT_DISCONNECTED, State::Halting)) {
    log(Log::Warning,
        "%s: graceful disconnect from %s made no progress, so requests are flushed; DAPL_DRAIN_TIME_MS sets "
        "the wait",
        endpoint_.adapter().name(), peer_name().data());
  }
}

// A peer often disconnects as soon as it has our last message. Halting at once could flush that send, though
// it has arrived.
bool EndpointConnection::acknowledgements_pending() noexcept {
  endpoint_.collect_requests();
  return !endpoint_.requests().idle() && ++acknowledgement_checks_ <= kAcknowledgementChecks;
}

void EndpointConnection::step_on_lane() noexcept {
  announce();
  if (state() == State::AwaitingAcks) {
    if (acknowledgements_pending()) return next_check_.start(kCheckInterval);
    change(State::AwaitingAcks, State::Halting);
  }
  if (state() == State::Halting) {
    next_check_.stop();
    endpoint_.queue_pair()->halt();
    change(State::Halting, State::Stopping);
    control_step_.schedule();
  } else if (state() == State::Flushing) {
    QueuePair& queue_pair = *endpoint_.queue_pair();
    const Clock::time_point now = Clock::now();  // before the poll, so that a stall is followed by one more
    if (!flush_began_) flush_began_ = now;
    if (!queue_pair.drain() && now - *flush_began_ < queue_pair.time_to_flush())
      return next_check_.start(kFlushCheckInterval);
    finish();
  }
}

void EndpointConnection::step_under_control() noexcept {
  const State now = state();
  if (attempt_ && now != State::Connecting) attempt_.reset();
  if (established_by_data_.exchange(false) && connection_) connection_->established_by_data();
  if (now == State::Stopping) endpoint_.queue_pair()->move_to_error();
  const bool up = now == State::Established || now == State::Connected;
  if (now == State::Stopping || connection_ended_ || (up && handshake_only())) {
    last_active_port_ = active_port();
    connection_.reset();
  }
  if (now == State::Stopping) {
    change(State::Stopping, State::Flushing);
    lane_step_.schedule();
  }
}

// A failed operation makes the peer or the driver close the connection, and the news of that can be read
// before the completion is.
DAT_EVENT_NUMBER EndpointConnection::closing_event() const {
  const bool overtaken = operation_failed_ && connection_ended_ && ended_in_ == State::Connected;
  return overtaken ? DAT_CONNECTION_EVENT_BROKEN : closing_event_;
}

void EndpointConnection::finish() noexcept {
  const Configuration& configuration = endpoint_.configuration();
  next_check_.stop();
  if (drain_) configuration.request_evd->poller().stop_background_polling();
  drain_.reset();
  acknowledgement_checks_ = 0;
  flush_began_.reset();
  Notices notices = std::exchange(notices_, {});
  if (ended_in_ == State::Established)
    post_event(std::move(notices.established), DAT_CONNECTION_EVENT_ESTABLISHED, true);

  change(State::Flushing, State::Disconnected);
  // Before the event, so that whoever sees it finds every operation completed.
  endpoint_.flush();
  const DAT_EVENT_NUMBER event = closing_event();
  if (event != closing_event_) {
    log(Log::Error, "%s: connection with %s broken: an operation has failed; see its completion",
        endpoint_.adapter().name(), peer_name().data());
  }
  post_event(std::move(notices.closed), event, event == DAT_CONNECTION_EVENT_PEER_REJECTED);
  // Tells the consumer that this endpoint takes no more from the shared queue. Not every device would.
  if (!notices.left_srq) return;
  notices.left_srq->room_kept_for = endpoint_.handle();
  endpoint_.adapter().post_async(std::move(notices.left_srq), DAT_ASYNC_ERROR_EP_BROKEN, endpoint_.handle(),
                                 DAT_EP_OTHER_ERROR);
}

// There is no notice if no connection had begun.
void EndpointConnection::post_event(std::unique_ptr<PrivateDataNotice> notice, DAT_EVENT_NUMBER event,
                                    bool with_data) noexcept {
  if (!notice) return;
  notice->event.event_number = event;
  notice->room_kept_for = endpoint_.handle();
  if (with_data) notice->data = peer_data_;
  endpoint_.post_connection_event(std::move(notice));
}

void EndpointConnection::end_now() noexcept {
  assert(endpoint_.adapter().control().held());
  if (const State held = state(); is_held_by_listener(held)) change(held, State::Unconnected);
  // The consumer's own doing is reported as a disconnect in any state.
  if (decide_end(State::Halting)) closing_event_ = DAT_CONNECTION_EVENT_DISCONNECTED;
  change(State::AwaitingAcks, State::Halting);
  while (state() != State::Disconnected) {
    {
      const Guard guard(endpoint_.lane());
      step_on_lane();
    }
    if (state() == State::Flushing) sched_yield();
    step_under_control();
  }
  // Another thread may have taken the last step, and be posting its events.
  const Guard guard(endpoint_.lane());
  control_step_.cancel();
}

void EndpointConnection::catch_up() noexcept {
  if (state() > State::AwaitingAcks && state() != State::Disconnected) end_now();
}

void EndpointConnection::reset() noexcept {
  connection_ended_ = false;
  change(State::Disconnected, State::Unconnected);
}

}  // namespace dapl
