// The states of an endpoint. docs/architecture.md has the diagram.
#pragma once

#include <dat2/udat.h>

#include <cstdint>

namespace dapl {

// Finer than DAT_EP_STATE, because ending a connection takes several steps.
enum class ConnectionState : uint8_t {
  Unconnected,
  // A service point or a connection request holds the endpoint.
  Reserved,
  PassivePending,
  TentativePending,

  Resolved,    // a datagram endpoint that knows at least one peer
  Connecting,  // the active side awaits its outcome
  Accepting,   // the passive side does
  Connected,
  Draining,  // a graceful disconnect waits for the requests that were posted before it

  // The end has been decided. From here on a post is accepted, but only to be flushed.
  AwaitingAcks,  // the peer has disconnected, and its last acknowledgements may still be on their way
  Stopping,      // the queue pair is to be stopped, which needs the control lock
  Flushing,      // the device's last completions are being collected
  Disconnected,
};

constexpr bool is_ending(ConnectionState state) { return state >= ConnectionState::AwaitingAcks; }

constexpr bool is_held_by_listener(ConnectionState state) {
  return state >= ConnectionState::Reserved && state <= ConnectionState::TentativePending;
}

bool is_legal_transition(ConnectionState from, ConnectionState to);
const char* name_of(ConnectionState state);
DAT_EP_STATE dat_state_of(ConnectionState state);
// DAT_INVALID_STATE, with the subtype that names this state.
DAT_RETURN refusal_in(ConnectionState state);

}  // namespace dapl
