#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "dapl/base/clock.h"

namespace dapl {

// Folds the repeats of one cause into a line with a count. Two lines have one cause if they differ only in
// words that contain a digit, such as addresses, ranks and sizes. The first few different lines of a cause
// are written at once. The rest are counted, and the count is due after a second, and then ever less often.
//
// It reads no clock, takes no lock and does not allocate.
class LogRepeats {
 public:
  using WallTime = std::chrono::system_clock::time_point;
  using Write = void (*)(std::string_view text, WallTime time);

  constexpr explicit LogRepeats(Write write) : write_(write) {}

  void add(std::string_view text, Clock::time_point now, WallTime time);
  // Writes the counts that are due by `now`.
  void write_due(Clock::time_point now);
  // Writes every count, and forgets every cause.
  void flush();
  // Nothing if no count is waiting.
  std::optional<Clock::time_point> next_due() const;

 private:
  struct Cause {
    size_t key = 0;
    std::array<size_t, 4> written{};  // the hashes of the lines that were written in full
    size_t written_count = 0;
    Clock::time_point first;
    Clock::time_point last;

    // Of the repeats that have yet to be reported.
    uint64_t count = 0;
    Clock::time_point due;
    WallTime last_time;
    std::array<char, 1024> last_text{};
  };

  Cause& cause_of(std::string_view text, Clock::time_point now);
  void write_count(Cause& cause);

  Write write_;
  std::array<Cause, 8> causes_{};
};

}  // namespace dapl
