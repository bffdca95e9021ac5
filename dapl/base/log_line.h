// The form of a line of the log, and its writing. The registry and each provider have a copy of this code.
//
//   dapl[812]: 2027-01-31T02:14:07.351Z node7 rank 3: TEXT
//
// The time is UTC, so that the lines of all hosts sort. The rank is left out if no launcher gives one.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace dapl {

// The bits of DAT_DBG_DEST and DAPL_DBG_DEST.
inline constexpr uint32_t kLogToStandardError = 1;
inline constexpr uint32_t kLogToSyslog = 2;

struct LogLine {
  std::string_view text;  // may come from a user or a peer: control characters are written as \xNN
  int32_t rank;
  int priority;  // for syslog
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

// Safe on any thread. It keeps errno, raises no signal, is no cancellation point, and allocates only for
// syslog. If standard error takes nothing for a second, lines are dropped without a wait until it does again,
// and then counted.
void write_log_line(const LogLine& line, uint32_t destinations) noexcept;

}  // namespace dapl
