// What the reliability tests take from the environment, and put there.
#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "test/support/scoped_variable.h"

namespace reliability {

// The lab's emulated processor is many times slower than the host's.
bool in_lab();

// How often to repeat something: DAT_TEST_ROUNDS, or else `usual`.
int rounds(int usual);
// DAT_TEST_SEED, or else a new one. Printed, so that a failure's choices can be repeated.
unsigned chosen_seed();
std::optional<unsigned> number_in_environment(const char* name);

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  unsigned below(size_t limit) { return static_cast<unsigned>(engine_() % limit); }
  bool one_in(size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937 engine_;
};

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
