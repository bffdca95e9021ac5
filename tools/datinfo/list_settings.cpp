// "datinfo --env".
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "dapl/base/settings_table.h"
#include "dat/conf_parser.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/json.h"
#include "tools/datinfo/variables.h"

namespace datinfo {
namespace {

using dapl::kSettings;
using dapl::SettingRow;

const char* value_of(const SettingRow& row) { return getenv(std::string(row.name).c_str()); }

const char* kind_name(SettingRow::Kind kind) {
  return kind == SettingRow::Kind::Number ? "number" : kind == SettingRow::Kind::Text ? "text" : "ignored";
}

Json as_json(const SettingRow& row) {
  const char* value = value_of(row);
  const bool number = row.kind == SettingRow::Kind::Number;
  return {{"name", row.name},
          {"scope", row.scope},
          {"kind", kind_name(row.kind)},
          {"default", row.fallback ? Json(*row.fallback) : Json()},
          {"minimum", number ? Json(row.minimum) : Json()},
          {"maximum", number ? Json(row.maximum) : Json()},
          {"value", value ? Json(value) : Json()},
          {"help", row.help}};
}

void print_row(const SettingRow& row) {
  const char* value = value_of(row);
  const std::string fallback = row.kind == SettingRow::Kind::Ignored ? "ignored"
                               : row.fallback ? fmt::format("default {}", *row.fallback)
                                              : "no default";
  fmt::print("{}{} ({}; read by {})\n    {}\n", row.name, value ? '=' + dat::printable(value) : " is unset",
             fallback, row.scope, row.help);
}

}  // namespace

ExitStatus list_settings(const Options& options) {
  if (options.json) {
    Json rows = Json::array();
    for (const SettingRow& row : kSettings) rows.push_back(as_json(row));
    print_document({{"settings", rows}, {"unknown", unknown_variables()}});
  } else {
    std::ranges::for_each(kSettings, print_row);
    for (const std::string& warning : spelling_warnings()) fmt::print("warning: {}\n", warning);
  }
  return Healthy;
}

}  // namespace datinfo
