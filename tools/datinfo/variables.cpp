#include "tools/datinfo/variables.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "dapl/base/settings_table.h"
#include "dat/conf_parser.h"

namespace datinfo {
namespace {

bool is_known_variable(std::string_view name) {
  // The first belong to OFA dapl's provider for Xeon Phi, and the second to datconform.
  return name.starts_with("DAPL_MCM_") || name.starts_with("DAT_TEST_") ||
         std::ranges::find(dapl::kSettings, name, &dapl::SettingRow::name) != std::end(dapl::kSettings);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i)
      diagonal =
          std::exchange(row[i + 1], std::min({row[i] + 1, row[i + 1] + 1, diagonal + (letter != to[i])}));
  }
  return row.back();
}

}  // namespace

std::vector<std::string> unknown_variables() {
  std::vector<std::string> names;
  for (char** variable = environ; *variable; ++variable) {
    const std::string_view assignment = *variable;
    const std::string_view name = assignment.substr(0, assignment.find('='));
    if ((name.starts_with("DAT_") || name.starts_with("DAPL_")) && !is_known_variable(name))
      names.push_back(dat::printable(name));
  }
  return names;
}

std::vector<std::string> spelling_warnings() {
  constexpr size_t kMostSlips = 3;
  std::vector<std::string> warnings;
  for (const std::string& name : unknown_variables()) {
    const auto distance = [&](const dapl::SettingRow& row) { return edit_distance(name, row.name); };
    const dapl::SettingRow nearest = std::ranges::min(dapl::kSettings, {}, distance);
    warnings.push_back(fmt::format("{} is set, but is not a setting; {}", name,
                                   distance(nearest) <= kMostSlips
                                       ? fmt::format("did you mean {}?", nearest.name)
                                       : "check its spelling"));
  }
  return warnings;
}

}  // namespace datinfo
