#include "tools/datperf/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tools/datperf/error.h"

namespace datperf {
namespace {

std::string cell(const Field& field, const std::string& text) {
  const size_t width = std::max<size_t>(std::strlen(field.heading), 9);
  return std::holds_alternative<std::string>(field.value) ? fmt::format("{:<{}}", text, width)
                                                          : fmt::format("  {:>{}}", text, width);
}

std::string text_of(const Field& field) {
  const double* const number = std::get_if<double>(&field.value);
  return number != nullptr ? fmt::format("{:.{}f}", *number, field.decimals)
                           : std::get<std::string>(field.value);
}

// A number has the digits that the table shows.
nlohmann::ordered_json json_of(const Field& field) {
  const double* const number = std::get_if<double>(&field.value);
  if (number == nullptr) return text_of(field);
  return std::isfinite(*number) ? nlohmann::ordered_json::parse(text_of(field)) : nlohmann::ordered_json();
}

}  // namespace

Report::~Report() {
  if (json_) std::puts(empty_ ? "[]" : "\n]");
}

void Report::set_origin(const Origin& origin) {
  origin_ = origin;
  if (json_) return;
  const std::string library = origin.library == "other" ? "not udapl" : origin.library + ' ' + origin.release;
  fmt::print("# {} ({}), adapter {}, path: {}\n", library, origin.library_file, origin.adapter, origin.path);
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
    values += cell(field, text_of(field));
  }
  if (headings != headings_) fmt::print("{}{}\n", empty_ ? "" : "\n", headings);
  headings_ = headings;
  fmt::print("{}\n", values);
}

void Report::add_to_array(const Row& row) const {
  nlohmann::ordered_json object;
  for (const Field& field : row) object[field.key] = json_of(field);
  object["library"] = origin_.library;
  object["release"] = origin_.release;
  object["library_file"] = origin_.library_file;
  object["adapter"] = origin_.adapter;
  object["path"] = origin_.path;
  // A name may hold bytes that are not UTF-8.
  fmt::print("{}\n  {}", empty_ ? '[' : ',',
             object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace datperf
