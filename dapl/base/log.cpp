#include "dapl/base/log.h"

#include <pthread.h>
#include <syslog.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <new>

#include "dapl/base/identity.h"
#include "dapl/base/log_line.h"
#include "dapl/base/log_repeats.h"
#include "dapl/base/settings.h"

namespace dapl {
namespace {

constexpr uint32_t kFailureTopics = static_cast<uint32_t>(Log::Error) | static_cast<uint32_t>(Log::Warning);

std::atomic<uint32_t> topics{kFailureTopics};
std::atomic<uint32_t> chosen_destinations{kLogToStandardError};

void write_text(std::string_view text, LogRepeats::WallTime time) {
  write_log_line({text, this_process().rank, LOG_WARNING, time}, chosen_destinations);
}

// Unlike a ProcessState, its mutex is not held across fork, so that code may log under any other mutex.
struct Folding {
  std::mutex mutex;  // guards the rest
  LogRepeats repeats{write_text};
  void (*set_timer)(Clock::duration) = nullptr;  // without one, nothing is folded
};
constinit Folding folding;

// Blocks signals as well, since a handler that calls exit() would wait for the mutex for ever.
class FoldingGuard {
 public:
  FoldingGuard() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous_);
    folding.mutex.lock();
  }
  ~FoldingGuard() {
    if (const std::optional<Clock::time_point> due = folding.repeats.next_due())
      folding.set_timer(*due - Clock::now());
    folding.mutex.unlock();
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
    errno = saved_errno_;
  }
  FoldingGuard(const FoldingGuard&) = delete;
  FoldingGuard& operator=(const FoldingGuard&) = delete;

 private:
  const int saved_errno_ = errno;
  sigset_t previous_;
};

void restart_folding(void (*set_timer)(Clock::duration)) {
  const FoldingGuard guard;
  folding.repeats.flush();
  folding.set_timer = set_timer;
}

[[gnu::constructor]] void forget_repeats_in_children() {
  pthread_atfork(nullptr, nullptr, [] { new (&folding) Folding; });
}

// Runs after the program's own exit handlers.
[[gnu::destructor]] void write_repeats_at_exit() { restart_folding(nullptr); }

[[gnu::format(printf, 2, 0)]] void emit(bool may_fold, const char* format, va_list arguments) {
  const FoldingGuard guard;
  std::array<char, 1024> text;
  std::vsnprintf(text.data(), text.size(), format, arguments);
  const LogRepeats::WallTime time = std::chrono::system_clock::now();
  if (may_fold && folding.set_timer != nullptr) {
    folding.repeats.add(text.data(), Clock::now(), time);
  } else {
    write_text(text.data(), time);
  }
}

}  // namespace

void configure_log(void (*set_timer)(Clock::duration delay)) noexcept {
  restart_folding(set_timer);
  read_rank();
  topics = setting("DAPL_DBG_TYPE") | setting("DAPL_DBG_LEVEL");
  chosen_destinations = setting("DAPL_DBG_DEST");
}

void log_due_repeats() noexcept {
  const FoldingGuard guard;
  folding.repeats.write_due(Clock::now());
}

bool log_enabled(Log topic) noexcept {
  return (topics.load(std::memory_order_relaxed) & static_cast<uint32_t>(topic)) != 0;
}

void log(Log topic, const char* format, ...) noexcept {
  if (!log_enabled(topic)) return;
  va_list arguments;
  va_start(arguments, format);
  emit((topics & ~kFailureTopics) == 0, format, arguments);
  va_end(arguments);
}

void log_always(const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  emit(false, format, arguments);
  va_end(arguments);
}

}  // namespace dapl
