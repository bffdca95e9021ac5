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

Json string_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

Json verdict_json(const std::string& name, const Outcome& outcome) {
  const auto [cause, remedy] = cause_and_remedy(outcome);
  return {{"name", name},
          {"usable", outcome.succeeded()},
          {"status", string_or_null(outcome.status == DAT_SUCCESS ? "" : status_name(outcome.status))},
          {"cause", string_or_null(cause)},
          {"remedy", string_or_null(remedy)},
          {"log", outcome.log}};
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
