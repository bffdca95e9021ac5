#include "tools/datinfo/configuration.h"

#include <algorithm>
#include <map>
#include <utility>

#include "dat/known_providers.h"

namespace datinfo {

std::vector<AdapterName> Configuration::names() const {
  // Of several lines for a name, datinfo tries the first that a 2.0 program can open, else one for DAT 1.2.
  const auto merit = [](const dat::ConfEntry& line) {
    return line.enabled() && line.major == 2 ? 2 : +line.is_dat12();
  };
  std::map<std::string_view, std::pair<size_t, const dat::ConfEntry*>> tried;
  for (size_t file = 0; file < files.size(); ++file)
    for (const dat::ConfEntry& line : files[file].entries) {
      auto& choice = tried[line.name];
      if (!choice.second || merit(line) > merit(*choice.second)) choice = {file, &line};
    }
  std::vector<AdapterName> found;
  for (const auto& [name, choice] : tried) {
    const dat::ConfEntry& line = *choice.second;
    found.push_back({line.name, choice.first, line.line, line.is_dat12(), dat::is_software(line)});
  }
  std::ranges::sort(found, {}, [](const AdapterName& entry) { return std::pair(entry.file, entry.line); });
  return found;
}

std::optional<AdapterName> Configuration::find(const std::string& name) const {
  for (const AdapterName& entry : names())
    if (entry.name == name) return entry;
  return std::nullopt;
}

std::vector<std::string> Configuration::problems() const {
  std::vector<std::string> found;
  for (const dat::ConfFile& file : files)
    for (const dat::ConfProblem& problem : file.problems) found.push_back(file.describe(problem));
  return found;
}

Json Configuration::place_json(size_t file, unsigned line) const {
  const bool built_in = files[file].origin == dat::ConfOrigin::BuiltIn;
  return {{"file", built_in ? Json() : Json(files[file].path)}, {"line", line}};
}

}  // namespace datinfo
