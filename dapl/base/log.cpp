#include "dapl/base/log.h"

#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "dapl/base/cancellation.h"
#include "dapl/base/settings.h"
#include "dapl/base/write_signals.h"

namespace dapl {
namespace {

constexpr uint32_t kToStandardError = 1;
constexpr uint32_t kToSyslog = 2;

std::atomic<uint32_t> topics{static_cast<uint32_t>(Log::Error) | static_cast<uint32_t>(Log::Warning)};
std::atomic<uint32_t> destinations{kToStandardError};

[[gnu::format(printf, 1, 0)]] void emit(const char* format, va_list arguments) {
  const NoCancellation no_cancellation;
  const int saved_errno = errno;
  std::array<char, 1024> line;
  const size_t prefix = std::snprintf(line.data(), line.size(), "dapl[%d]: ", getpid());
  const int text = std::vsnprintf(&line[prefix], line.size() - prefix, format, arguments);
  const size_t end = std::min(prefix + std::max(text, 0), line.size() - 1);
  const uint32_t where = destinations.load(std::memory_order_relaxed);
  if ((where & kToSyslog) != 0) syslog(LOG_USER | LOG_WARNING, "%s", line.data());
  if ((where & kToStandardError) != 0) {
    // One write, so that lines from many ranks do not interleave.
    line[end] = '\n';
    const NoWriteSignals no_signals;
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end + 1);
  }
  errno = saved_errno;
}

}  // namespace

void configure_log() noexcept {
  topics = setting("DAPL_DBG_TYPE") | setting("DAPL_DBG_LEVEL");
  destinations = setting("DAPL_DBG_DEST");
}

bool log_enabled(Log topic) noexcept {
  return (topics.load(std::memory_order_relaxed) & static_cast<uint32_t>(topic)) != 0;
}

void log(Log topic, const char* format, ...) noexcept {
  if (!log_enabled(topic)) return;
  va_list arguments;
  va_start(arguments, format);
  emit(format, arguments);
  va_end(arguments);
}

void log_always(const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  emit(format, arguments);
  va_end(arguments);
}

}  // namespace dapl
