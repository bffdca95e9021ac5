#include "dat/open_failure.h"

#include <pthread.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>

#include "dat/log.h"

namespace dat {
namespace {

// Keeps the first failure that it is offered. Only the thread that sets `claimed_` writes the text.
class FirstFailure {
 public:
  void offer(const char* name, const OpenCause& cause) {
    if (claimed_.exchange(true)) return;
    snprintf(text_, sizeof text_, "cannot open %s: %s", name, cause.data());
    written_ = true;
  }
  const char* text() const { return written_ ? text_ : nullptr; }
  void forget() { claimed_ = written_ = false; }

 private:
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> written_ = false;
  char text_[16 + DAT_NAME_MAX_LENGTH + sizeof(OpenCause)]{};
};

// Most entries are for hardware that the host lacks. So a fault of one that it has, such as a port that is
// down, tells more.
constinit FirstFailure first_fault;
constinit FirstFailure first_not_found;
constinit std::atomic<unsigned> failed_opens = 0;
// Whether an adapter has opened, or a failure has been logged.
constinit std::atomic<bool> nothing_to_add = false;

[[gnu::destructor]] void explain_if_nothing_opened() {
  const char* text = first_fault.text() ? first_fault.text() : first_not_found.text();
  if (!text || nothing_to_add) return;
  if (failed_opens == 1) return log_error("%s", text);
  log_error("%s (all %u attempts to open an adapter failed; datinfo gives each cause)", text,
            failed_opens.load());
}

// A child answers only for its own attempts.
[[gnu::constructor]] void forget_failures_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    first_fault.forget();
    first_not_found.forget();
    failed_opens = 0;
    nothing_to_add = false;
  });
}

}  // namespace

DAT_RETURN OpenFailure::explain(DAT_RETURN status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause.data(), cause.size(), format, arguments);
  va_end(arguments);
  return status;
}

void record_open(const char* name, DAT_RETURN status, const OpenFailure& failure) {
  if (status == DAT_SUCCESS || log_open_failure(name, failure.cause.data(), failure.by_provider)) {
    nothing_to_add = true;
    return;
  }
  ++failed_opens;
  (DAT_GET_TYPE(status) == DAT_PROVIDER_NOT_FOUND ? first_not_found : first_fault).offer(name, failure.cause);
}

}  // namespace dat
