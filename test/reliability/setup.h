// What the reliability tests take from the environment, and put there.
#pragma once

#include "test/support/rounds.h"
#include "test/support/scoped_variable.h"

namespace reliability {

using support::chosen_seed;
using support::Dice;
using support::in_lab;
using support::number_in_environment;
using support::rounds;

// Failures that a test causes are not logged, unless DAPL_DBG_LEVEL asks for them.
struct Quiet {
  support::ScopedVariable log{"DAPL_DBG_TYPE", "0"};
};

// By default socket CM and UD CM take half a minute to give up on a request, and rdma_cm and UD CM more than
// a minute on a handshake.
struct QuickToGiveUp {
  support::ScopedVariable acknowledgement{"DAPL_ACK_TIMER", "15"};
  // Soft-RoCE takes the default, 7, to mean for ever.
  support::ScopedVariable repeats{"DAPL_ACK_RETRY", "6"};
  support::ScopedVariable handshake{"DAPL_CM_HANDSHAKE_TIME_MS", "10000"};
  support::ScopedVariable reply{"DAPL_UCM_REP_TIME", "100"};
  support::ScopedVariable confirmation{"DAPL_UCM_RTU_TIME", "100"};
  support::ScopedVariable attempts{"DAPL_UCM_RETRY", "5"};
};

}  // namespace reliability
