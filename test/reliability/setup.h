// What the reliability tests take from the environment, and put there.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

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

// Sets a variable while it lives. No adapter may be open at either end of that time.
class Setting {
 public:
  Setting(const char* name, const char* value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// Failures that a test causes are not logged, unless DAPL_DBG_LEVEL asks for them.
struct Quiet {
  Setting log{"DAPL_DBG_TYPE", "0"};
};

// By default socket CM and UD CM take half a minute to give up on a request, and UD CM several on a
// handshake.
struct QuickToGiveUp {
  Setting acknowledgement{"DAPL_ACK_TIMER", "15"};
  Setting repeats{"DAPL_ACK_RETRY", "6"};  // Soft-RoCE takes the default, 7, to mean for ever.
  Setting reply{"DAPL_UCM_REP_TIME", "100"};
  Setting confirmation{"DAPL_UCM_RTU_TIME", "100"};
  Setting attempts{"DAPL_UCM_RETRY", "5"};
};

}  // namespace reliability
