// For tests that repeat rounds of seeded choices.
#pragma once

#include <cstddef>
#include <optional>
#include <random>

namespace support {

// The lab's emulated processor is many times slower than the host's.
bool in_lab();

// How often to repeat something: DAT_TEST_ROUNDS, or else `usual`.
int rounds(int usual);
// DAT_TEST_SEED, or else a new one. Printed, so that a failure's choices can be repeated.
unsigned chosen_seed();
std::optional<unsigned> number_in_environment(const char* name);

// A seed gives the same choices with every C++ library, which the standard distributions do not.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  unsigned below(size_t limit) { return static_cast<unsigned>(engine_() % limit); }
  bool one_in(size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937 engine_;
};

}  // namespace support
