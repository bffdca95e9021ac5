#include "tools/datperf/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tools/datperf/error.h"

namespace datperf {
namespace {

std::string cell(const Field& field, const std::string& text) {
  const size_t width = std::max<size_t>(std::strlen(field.heading), 9);
  return field.is_text ? fmt::format("{:<{}}", text, width) : fmt::format("  {:>{}}", text, width);
}

}  // namespace

Report::~Report() {
  if (json_) std::puts(empty_ ? "[]" : "\n]");
}

void Report::add(const Row& row) {
  if (json_) {
    add_to_array(row);
  } else {
    add_to_table(row);
  }
  empty_ = false;
  if (std::fflush(stdout) != 0) throw_errno("cannot write the results");
}

void Report::add_to_table(const Row& row) {
  std::string headings;
  std::string values;
  for (const Field& field : row) {
    headings += cell(field, field.heading);
    values += cell(field, field.value);
  }
  if (headings != headings_) fmt::print("{}{}\n", empty_ ? "" : "\n", headings);
  headings_ = headings;
  fmt::print("{}\n", values);
}

void Report::add_to_array(const Row& row) const {
  fmt::print("{}\n  ", empty_ ? '[' : ',');
  const char* separator = "{";
  for (const Field& field : row) {
    const char* const quote = field.is_text ? "\"" : "";
    fmt::print("{}\"{}\": {}{}{}", separator, field.key, quote, field.value, quote);
    separator = ", ";
  }
  fmt::print("}}");
}

}  // namespace datperf
