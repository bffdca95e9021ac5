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

void write_message(int priority, const char* message) {
  dapl::write_log_line({message, dapl::job_place().rank, priority},
                       mask_setting("DAT_DBG_DEST", dapl::kLogToStandardError));
}

void emit(int priority, const char* format, va_list arguments) {
  char message[1024];
  vsnprintf(message, sizeof message, format, arguments);
  write_message(priority, message);
}

}  // namespace

void log_error(const char* format, ...) {
  if (!(message_types() & kErrors)) return;
  va_list arguments;
  va_start(arguments, format);
  emit(LOG_ERR, format, arguments);
  va_end(arguments);
}

void log_trace(const char* format, ...) {
  if (!tracing()) return;
  va_list arguments;
  va_start(arguments, format);
  emit(LOG_DEBUG, format, arguments);
  va_end(arguments);
}

bool log_open_failure(const char* name, const char* cause, bool by_provider) {
  if (by_provider && providers_explain()) return true;
  if (!tracing() && !providers_explain() && !(message_types() & kErrors && job_names(name))) return false;
  char message[1024];
  snprintf(message, sizeof message, "cannot open %s: %s", name, cause);
  write_message(LOG_INFO, message);
  return true;
}

}  // namespace dat
