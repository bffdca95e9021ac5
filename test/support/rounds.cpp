#include "test/support/rounds.h"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace support {

bool in_lab() { return std::getenv("LAB_GUEST") != nullptr; }

std::optional<unsigned> number_in_environment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) return std::nullopt;
  return static_cast<unsigned>(std::stoul(text));
}

int rounds(int usual) { return static_cast<int>(number_in_environment("DAT_TEST_ROUNDS").value_or(usual)); }

unsigned chosen_seed() {
  const unsigned seed =
      number_in_environment("DAT_TEST_SEED").value_or(std::random_device()() % 1'000'000'000);
  std::printf("DAT_TEST_SEED=%u\n", seed);
  std::fflush(stdout);
  return seed;
}

}  // namespace support
