#include "dapl/base/log_repeats.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <functional>
#include <span>

namespace dapl {
namespace {

constexpr Clock::duration kShortestCount = std::chrono::seconds(1);
constexpr Clock::duration kLongestCount = std::chrono::seconds(30);
// After this long without a repeat, a cause is news again.
constexpr Clock::duration kMemoryOfCause = std::chrono::seconds(10);

size_t hash_of_wording(std::string_view text) {
  size_t hash = 1;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    if (word.find_first_of("0123456789") == word.npos) hash = hash * 31 + std::hash<std::string_view>()(word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return hash;
}

}  // namespace

LogRepeats::Cause& LogRepeats::cause_of(std::string_view text, Clock::time_point now) {
  const size_t key = hash_of_wording(text);
  auto cause = std::ranges::find(causes_, key, &Cause::key);
  if (cause != causes_.end() && now - cause->last < kMemoryOfCause) return *cause;
  if (cause == causes_.end()) cause = std::ranges::min_element(causes_, {}, &Cause::last);
  write_count(*cause);
  return *cause = {.key = key, .first = now};
}

void LogRepeats::add(std::string_view text, Clock::time_point now, WallTime time) {
  Cause& cause = cause_of(text, now);
  cause.last = now;
  const size_t hash = std::hash<std::string_view>()(text);
  const auto written = std::span(cause.written).first(cause.written_count);
  if (written.size() < cause.written.size() && std::ranges::find(written, hash) == written.end()) {
    cause.written[cause.written_count++] = hash;
    return write_(text, time);
  }
  if (cause.count++ == 0) cause.due = now + std::clamp(now - cause.first, kShortestCount, kLongestCount);
  cause.last_time = time;
  cause.last_text[text.copy(cause.last_text.data(), cause.last_text.size() - 1)] = '\0';
}

void LogRepeats::write_count(Cause& cause) {
  if (cause.count == 0) return;
  std::array<char, 1100> text;
  std::snprintf(text.data(), text.size(), "%" PRIu64 " more like this: %s", cause.count,
                cause.last_text.data());
  write_(cause.count == 1 ? cause.last_text.data() : text.data(), cause.last_time);
  cause.count = 0;
}

void LogRepeats::write_due(Clock::time_point now) {
  for (Cause& cause : causes_) {
    if (cause.due <= now) write_count(cause);
  }
}

void LogRepeats::flush() {
  for (Cause& cause : causes_) {
    if (cause.written_count == 0) continue;
    write_count(cause);
    cause = {};
  }
}

std::optional<Clock::time_point> LogRepeats::next_due() const {
  std::optional<Clock::time_point> next;
  for (const Cause& cause : causes_) {
    if (cause.count != 0) next = std::min(cause.due, next.value_or(cause.due));
  }
  return next;
}

}  // namespace dapl
