// The registry's messages. They go where DAT_DBG_DEST says, never to standard output, and allocate nothing.
#pragma once

namespace dat {

// A fault in dat.conf. Shown unless DAT_DBG_TYPE turns errors off.
[[gnu::format(printf, 1, 2)]] void log_error(const char* format, ...);

// Which file was read and which libraries come and go. Shown if DAT_DBG_TYPE asks for more than errors.
[[gnu::format(printf, 1, 2)]] void log_trace(const char* format, ...);

// "cannot open NAME: CAUSE". Consumers probe every entry, so it is shown only with tracing, with
// DAPL_DBG_TYPE, or for the entry that the job names. Returns whether the user has now been told.
bool log_open_failure(const char* name, const char* cause, bool by_provider);

}  // namespace dat
