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
// The state changes only under the endpoint's lane, so whoever notices the end first decides its event. The
// steps that follow need slow commands to the device, and run under the control lock. An end that is noticed
// in a post or a poll is handed there with a Deferred, so that no poll runs a firmware command. The last step
// flushes every operation, and then posts the one closing event.
class EndpointConnection final : private ConnectionEvents {
 public:
  using State = ConnectionState;

  // The endpoint stores the state, beside the other fields that a post reads.
  EndpointConnection(Endpoint& endpoint, std::atomic<State>& state);

  // Under either lock.
  State state() const { return state_.load(std::memory_order_acquire); }
  // Throws DAT_INVALID_STATE with the subtype of the present state.
  void require_state(bool acceptable) const;
  // For the log: as exactly as the protocol allows.
  ErrorText peer_name() const noexcept;
  const ProcessIdentity& peer_process() const { return peer_process_; }

  // Under the lane.
  // Breaks the connection. False if its end was decided before; the cause is then not worth logging.
  bool fail() noexcept { return end(DAT_CONNECTION_EVENT_BROKEN, State::Stopping); }
  void data_arrived() noexcept;
  void request_completed() noexcept;
  void note_failed_operation() noexcept { operation_failed_ = true; }
  // These two are for the state Disconnected.
  DAT_EVENT_NUMBER closing_event() const;
  // The peer went without a disconnect while operations were posted.
  bool peer_vanished() const { return peer_vanished_; }
  // From Disconnected, once the queue pair that could report to it has been destroyed. Hold both locks.
  void reset() noexcept;

  // Under the control lock, with no lane held.
  // False if the state is not `from`.
  bool change(State from, State to) noexcept;
  void connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data);
  // Takes the request's connection, unless it throws.
  void accept(PendingRequest& request, PrivateData data);
  void disconnect(bool graceful);
  // Goes to Disconnected from any state.
  void end_now() noexcept;
  // Does so if the end has been decided and nothing holds it up.
  void catch_up() noexcept;

  // Under the control lock.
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
  // Allocated when a connection begins, so that running out of memory cannot lose one.
  struct Events {
    std::unique_ptr<PrivateDataEvent> established;
    std::unique_ptr<PrivateDataEvent> closed;
    std::unique_ptr<NonDtoEvent> left_srq;
  };

  // For a graceful disconnect, which looks for progress at intervals.
  struct Drain {
    uint64_t bytes_moved = 0;
    bool completed_any = true;
    Clock::duration stalled{};  // counted in intervals, so that a suspended process does not use up its time
  };

  void established(PrivateData data) noexcept override;
  void ended(Ending ending, const char* cause, PrivateData data) noexcept override;
  void ended_on_lane(Ending ending, const char* cause) noexcept override;

  // Under the lane.
  void set_state(State to) noexcept;
  void establish() noexcept;
  bool end(DAT_EVENT_NUMBER event, State first_step) noexcept;
  void post_event(std::unique_ptr<PrivateDataEvent> entry, DAT_EVENT_NUMBER event, bool with_data) noexcept;

  // Under the control lock.
  template <class Begin>
  void begin(State from, State pending, const Address& peer, DAT_CONN_QUAL qualifier,
             const Connection* request, Begin start);
  void advance() noexcept;
  void release_handshake() noexcept;
  void close_connection() noexcept;
  void stop_queue_pair() noexcept;
  Clock::duration next_flush_wait() noexcept;

  // Under both.
  void check_drain() noexcept;
  bool acknowledgements_pending() noexcept;
  bool device_has_flushed(Guard& guard) noexcept;
  void finish(Guard& guard) noexcept;

  std::atomic<State>& state_;
  Endpoint& endpoint_;

  // Written with both locks held.
  bool active_ = false;
  Clock::time_point began_;
  Address remote_address_;
  DAT_CONN_QUAL qualifier_ = 0;
  uint16_t requester_port_ = 0;  // on the passive side
  ProcessIdentity peer_process_;
  std::shared_ptr<StoredData> peer_data_;  // of the active side's one outcome

  // Guarded by the lane.
  Events events_;
  std::optional<Drain> drain_;
  State ended_in_ = State::Unconnected;
  DAT_EVENT_NUMBER closing_event_ = DAT_CONNECTION_EVENT_DISCONNECTED;
  bool operation_failed_ = false;  // other than by a flush
  bool peer_vanished_ = false;
  // Written under the lane, and read under the control lock.
  std::atomic<bool> established_by_data_ = false;  // and the Connection has not been told
  std::atomic<bool> connection_ended_ = false;     // by its own report

  // Guarded by the control lock.
  std::unique_ptr<ConnectAttempt> attempt_;  // until the outcome
  std::unique_ptr<Connection> connection_;
  DAT_PORT_QUAL last_active_port_ = 0;
  int acknowledgement_checks_ = 0;
  Clock::time_point flush_began_;
  Clock::duration flush_waits_{};  // the sum of the pauses that were asked for
  Deferred advance_;
  Timer next_check_;
};

}  // namespace dapl
