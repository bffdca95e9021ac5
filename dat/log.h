// The registry's messages. They go where DAT_DBG_DEST says, never to standard output, and allocate nothing.
#pragma once

namespace dat {

// A fault in dat.conf. Shown unless DAT_DBG_TYPE turns errors off.
[[gnu::format(printf, 1, 2)]] void log_error(const char* format, ...);

// Which file was read and which libraries come and go. Shown if DAT_DBG_TYPE asks for more than errors.
[[gnu::format(printf, 1, 2)]] void log_trace(const char* format, ...);

// "cannot open NAME: CAUSE; REMEDY". Consumers probe every entry, so it is shown only with tracing, with
// DAPL_DBG_TYPE, or for the entry that the job names.
[[gnu::format(printf, 2, 3)]] void log_open_failure(const char* name, const char* format, ...);

// A provider explains its own failure to open if DAPL_DBG_TYPE is set. If it is not, and the job names this
// entry, this tells the user how to find out.
void log_provider_refusal(const char* name, unsigned status);

}  // namespace dat
