#include "dat/log.h"

#include <syslog.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "dapl/base/launcher.h"
#include "dapl/base/log_line.h"
#include "dat/launcher.h"

namespace dat {
namespace {

constexpr unsigned long kErrors = 1;

unsigned long mask_setting(const char* name, unsigned long fallback) {
  const char* text = getenv(name);
  if (!text) return fallback;
  char* end = nullptr;
  const unsigned long value = strtoul(text, &end, 0);
  return end == text ? fallback : value;
}

unsigned long message_types() { return mask_setting("DAT_DBG_TYPE", kErrors); }
bool providers_explain() { return mask_setting("DAPL_DBG_TYPE", 0) != 0; }
bool tracing() { return (message_types() & ~kErrors) != 0; }

void emit(int priority, const char* lead, const char* format, va_list arguments) {
  char message[1024];
  const int start = snprintf(message, sizeof message, "%s", lead);
  vsnprintf(message + start, sizeof message - start, format, arguments);
  dapl::write_log_line({message, dapl::job_place().rank, priority},
                       mask_setting("DAT_DBG_DEST", dapl::kLogToStandardError));
}

}  // namespace

void log_error(const char* format, ...) {
  if (!(message_types() & kErrors)) return;
  va_list arguments;
  va_start(arguments, format);
  emit(LOG_ERR, "", format, arguments);
  va_end(arguments);
}

void log_trace(const char* format, ...) {
  if (!tracing()) return;
  va_list arguments;
  va_start(arguments, format);
  emit(LOG_DEBUG, "", format, arguments);
  va_end(arguments);
}

void log_open_failure(const char* name, const char* format, ...) {
  if (!tracing() && !providers_explain() && !(message_types() & kErrors && job_names(name))) return;
  char lead[300];
  snprintf(lead, sizeof lead, "cannot open %s: ", name);
  va_list arguments;
  va_start(arguments, format);
  emit(LOG_INFO, lead, format, arguments);
  va_end(arguments);
}

void log_provider_refusal(const char* name, unsigned status) {
  if (!providers_explain() && job_names(name))
    log_open_failure(
        name,
        R"(its provider returns %#x; "datinfo %s" gives the cause, and "datinfo" the entries that work)",
        status, name);
}

}  // namespace dat
