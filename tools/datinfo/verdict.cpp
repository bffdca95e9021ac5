#include "tools/datinfo/verdict.h"

#include <fmt/format.h>

#include "tools/datinfo/adapter.h"

namespace datinfo {
namespace {

std::pair<std::string, std::string> cause_and_remedy(const Outcome& outcome) {
  const size_t split = outcome.cause.rfind("; ");
  if (split == std::string::npos) return {outcome.cause, ""};
  return {outcome.cause.substr(0, split), outcome.cause.substr(split + 2)};
}

json::Text string_or_null(const std::string& text) { return text.empty() ? json::kNull : json::string(text); }

}  // namespace

json::Members verdict_members(const std::string& name, const Outcome& outcome) {
  const auto [cause, remedy] = cause_and_remedy(outcome);
  return {{"name", json::string(name)},
          {"usable", json::boolean(outcome.succeeded())},
          {"status", string_or_null(outcome.status == DAT_SUCCESS ? "" : status_name(outcome.status))},
          {"cause", string_or_null(cause)},
          {"remedy", string_or_null(remedy)},
          {"log", json::strings(outcome.log)}};
}

void print_cause(const Outcome& outcome) {
  const auto [cause, remedy] = cause_and_remedy(outcome);
  fmt::print("not usable: {}\n", cause);
  if (!remedy.empty()) fmt::print("    remedy: {}\n", remedy);
}

void print_log(const Outcome& outcome) {
  for (const std::string& line : outcome.log) fmt::print("    log: {}\n", line);
}

}  // namespace datinfo
