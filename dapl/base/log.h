// One line per call, "dapl[PID]: text", on standard error or syslog. Safe on any thread; neither
// allocates nor acts on cancellation.
#pragma once

#include <cstdint>

namespace dapl {

// The bits of DAPL_DBG_TYPE. Error and Warning are on by default.
enum class Log : uint32_t {
  Error = 0x1,
  Warning = 0x2,
  Poller = 0x4,  // each change of who polls a completion queue
  Connection = 0x8,
  State = 0x10,  // each change of an endpoint's or a connection's state
  Adapter = 0x20,
};

// Reads the debug settings again. The core calls it whenever an adapter is opened.
void configure_log() noexcept;

bool log_enabled(Log topic) noexcept;
[[gnu::format(printf, 2, 3)]] void log(Log topic, const char* format, ...) noexcept;

// For output that the consumer has asked for, whatever the mask.
[[gnu::format(printf, 1, 2)]] void log_always(const char* format, ...) noexcept;

}  // namespace dapl
