// A provider's log: one line for each call, in the form of log_line.h. Repeats of an error or a warning are
// folded (log_repeats.h), unless DAPL_DBG_TYPE asks for other topics too. Safe on any thread; it neither
// allocates nor acts on cancellation.
#pragma once

#include <cstdint>

#include "dapl/base/clock.h"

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

// Reads the debug settings and the rank again. The core calls it whenever an adapter is opened. `set_timer`
// must have log_due_repeats() called after that delay, in place of any such call that is pending.
void configure_log(void (*set_timer)(Clock::duration delay)) noexcept;
void log_due_repeats() noexcept;

bool log_enabled(Log topic) noexcept;
[[gnu::format(printf, 2, 3)]] void log(Log topic, const char* format, ...) noexcept;

// For output that the consumer has asked for, whatever the mask.
[[gnu::format(printf, 1, 2)]] void log_always(const char* format, ...) noexcept;

}  // namespace dapl
