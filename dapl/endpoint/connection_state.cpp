#include "dapl/endpoint/connection_state.h"

#include <array>

#include "dapl/base/error.h"

namespace dapl {
namespace {

using To = ConnectionState;

template <class... States>
constexpr uint32_t set_of(States... states) {
  return (0U | ... | (1U << static_cast<unsigned>(states)));
}

struct StateRow {
  const char* name;
  DAT_EP_STATE dat_state;
  DAT_RETURN_SUBTYPE subtype;
  uint32_t successors;
};

constexpr StateRow ending_row(const char* name, ConnectionState next) {
  return {name, DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING, set_of(next)};
}

// A connect or an accept that is refused at once goes back to where it came from.
constexpr std::array kStates{
    StateRow{"Unconnected", DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED,
             set_of(To::Reserved, To::TentativePending, To::Resolved, To::Connecting, To::Accepting,
                    To::Stopping, To::Disconnected)},
    StateRow{"Reserved", DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED,
             set_of(To::Unconnected, To::PassivePending)},
    StateRow{"PassivePending", DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_PASSCONNPENDING,
             set_of(To::Unconnected, To::Accepting)},
    StateRow{"TentativePending", DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING,
             DAT_INVALID_STATE_EP_TENTCONNPENDING, set_of(To::Unconnected, To::Accepting)},
    StateRow{"Resolved", DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED, set_of(To::Stopping)},
    StateRow{"Connecting", DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_ACTCONNPENDING,
             set_of(To::Unconnected, To::Connected, To::AwaitingAcks, To::Stopping)},
    StateRow{"Accepting", DAT_EP_STATE_COMPLETION_PENDING, DAT_INVALID_STATE_EP_COMPLPENDING,
             set_of(To::Unconnected, To::PassivePending, To::TentativePending, To::Connected,
                    To::AwaitingAcks, To::Stopping)},
    StateRow{"Connected", DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED,
             set_of(To::Draining, To::AwaitingAcks, To::Stopping)},
    StateRow{"Draining", DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING,
             set_of(To::AwaitingAcks, To::Stopping)},
    ending_row("AwaitingAcks", To::Stopping),
    ending_row("Stopping", To::Flushing),
    ending_row("Flushing", To::Disconnected),
    StateRow{"Disconnected", DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED,
             set_of(To::Unconnected)},
};
static_assert(kStates.size() == static_cast<size_t>(To::Disconnected) + 1);

const StateRow& row_of(ConnectionState state) { return kStates[static_cast<size_t>(state)]; }

}  // namespace

bool is_legal_transition(ConnectionState from, ConnectionState to) {
  return (row_of(from).successors & set_of(to)) != 0;
}

const char* name_of(ConnectionState state) { return row_of(state).name; }

DAT_EP_STATE dat_state_of(ConnectionState state) { return row_of(state).dat_state; }

DAT_RETURN refusal_in(ConnectionState state) { return failure(DAT_INVALID_STATE, row_of(state).subtype); }

}  // namespace dapl
