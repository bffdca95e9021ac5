#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "dapl/endpoint/connect_attempt.h"
#include "dapl/endpoint/connection_state.h"

namespace dapl {

class Endpoint;

// An endpoint's state machine: its one connection, from the connect or accept to the closing event.
//
// News of a connection comes under either lock: from the connection manager under the control lock, and with
// completions under the lane. So the state is atomic, and of all who would end a connection the one whose
// exchange succeeds decides how. Each step that follows needs only one lock, and hands on to the other with a
// Deferred; so the event thread never waits, and no poll runs a firmware command. A consumer's own disconnect
// takes the same steps at once. The last step flushes every operation and then posts the one closing event.
class EndpointConnection final : private ConnectionEvents {
 public:
  using State = ConnectionState;

  explicit EndpointConnection(Endpoint& endpoint);

  // Under any lock.
  State state() const { return state_.load(std::memory_order_acquire); }
  // Throws DAT_INVALID_STATE with the subtype of the present state.
  void require_state(bool acceptable) const;
  // False if the state is not `from`.
  bool change(State from, State to) noexcept;
  // Breaks the connection. False if its end was decided before; the cause is then not worth logging.
  bool fail() noexcept { return end(DAT_CONNECTION_EVENT_BROKEN, State::Halting); }
  void data_arrived() noexcept;
  AddressText peer_name() const noexcept;

  // Under the lane.
  // Posts the ESTABLISHED event, if that is due.
  void announce() noexcept;
  void request_completed() noexcept;
  void note_failed_operation() noexcept { operation_failed_ = true; }
  // While Disconnected.
  DAT_EVENT_NUMBER closing_event() const;

  // For a consumer's control call.
  void connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data);
  // Takes the request's connection, unless it throws.
  void accept(PendingRequest& request, PrivateData data);
  void disconnect(bool graceful);
  // Goes to Disconnected from any state.
  void end_now() noexcept;
  // Does so if the end has been decided and nothing holds it up.
  void catch_up() noexcept;
  // From Disconnected, once the queue pair that could report to it has been destroyed.
  void reset() noexcept;

  bool active() const { return active_; }
  // Of the last connect or accept; the epoch if there has been none.
  Clock::time_point began() const { return began_; }
  // How far that has come; empty once it has its outcome.
  std::string stage() const;
  Address& remote_address() { return remote_address_; }
  // The passive side's port is the qualifier that it listened on, and the active side's is the transport's.
  DAT_CONN_QUAL qualifier() const { return qualifier_; }
  DAT_PORT_QUAL active_port() const;

 private:
  // Made when a connection begins, so that running out of memory cannot lose one.
  struct Notices {
    std::unique_ptr<PrivateDataNotice> established;
    std::unique_ptr<PrivateDataNotice> closed;
    std::unique_ptr<Notice> left_srq;
  };

  // For a graceful disconnect, which looks for progress at intervals.
  struct Drain {
    uint64_t bytes_moved = 0;
    bool completed_any = true;
    Clock::duration stalled{};  // counted in intervals, so that a suspended process does not use up its time
  };

  template <class Begin>
  void begin(State from, State pending, const Address& peer, DAT_CONN_QUAL qualifier, Begin start);
  bool handshake_only() const;
  void established(PrivateData data) noexcept override;
  void ended(Ending ending, const char* cause, PrivateData data) noexcept override;
  bool end(DAT_EVENT_NUMBER event, State first_step) noexcept;
  std::optional<State> decide_end(State first_step) noexcept;

  void step_on_lane() noexcept;
  void step_under_control() noexcept;
  void check_drain() noexcept;
  bool acknowledgements_pending() noexcept;
  void finish() noexcept;
  void post_event(std::unique_ptr<PrivateDataNotice> notice, DAT_EVENT_NUMBER event, bool with_data) noexcept;

  std::atomic<State> state_ = State::Unconnected;
  std::atomic<bool> established_by_data_ = false;  // and the Connection has not been told
  std::atomic<bool> connection_ended_ = false;     // by its own report
  Endpoint& endpoint_;

  // Written with both locks held when a connection begins.
  bool active_ = false;
  Clock::time_point began_;
  Address remote_address_;
  DAT_CONN_QUAL qualifier_ = 0;
  std::shared_ptr<StoredData> peer_data_;  // filled in by the active side's one outcome

  // Written by whoever decides the end, and read in the last step.
  State ended_in_ = State::Unconnected;
  DAT_EVENT_NUMBER closing_event_ = DAT_CONNECTION_EVENT_DISCONNECTED;

  // Guarded by the lane.
  Notices notices_;
  std::optional<Drain> drain_;
  bool operation_failed_ = false;  // other than by a flush
  int acknowledgement_checks_ = 0;
  std::optional<Clock::time_point> flush_began_;
  Deferred lane_step_;
  Timer next_check_;

  // Guarded by the control lock.
  std::unique_ptr<ConnectAttempt> attempt_;  // until the outcome
  std::unique_ptr<Connection> connection_;
  DAT_PORT_QUAL last_active_port_ = 0;
  Deferred control_step_;
};

}  // namespace dapl
