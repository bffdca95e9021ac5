#include "test/support/timing.h"

#include <cstdlib>
#include <thread>

namespace support {
namespace {

long number_from_environment(const char* name, long fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : fallback;
}

}  // namespace

DAT_TIMEOUT event_timeout() {
  static const long seconds = number_from_environment("DAT_TEST_PATIENCE", 30);
  return static_cast<DAT_TIMEOUT>(seconds * 1'000'000);
}

void pause_for(DAT_TIMEOUT microseconds) {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
}

uint64_t microseconds_since(Clock::time_point start) {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start).count();
}

bool eventually(const std::function<bool()>& condition) {
  const auto start = Clock::now();
  while (!condition()) {
    if (microseconds_since(start) > event_timeout()) return condition();
    pause_for(100);
  }
  return true;
}

int scaled(int quick, int full) { return number_from_environment("DAT_TEST_FULL", 0) != 0 ? full : quick; }

}  // namespace support
