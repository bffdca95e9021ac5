#include "tools/datinfo/configuration.h"

#include <unordered_map>
#include <unordered_set>

#include "dat/known_providers.h"

namespace datinfo {

std::vector<AdapterName> Configuration::names() const {
  std::unordered_set<std::string_view> for_dat20;
  for (const dat::ConfEntry& line : conf.entries)
    if (line.enabled() && line.major == 2) for_dat20.insert(line.name);
  std::vector<AdapterName> found;
  std::unordered_map<std::string_view, size_t> places;
  for (const dat::ConfFile* file : {&conf, &dat12_conf})
    for (const dat::ConfEntry& line : file->entries) {
      const auto [place, is_new] = places.emplace(line.name, found.size());
      AdapterName& adapter = is_new ? found.emplace_back(AdapterName{line.name}) : found[place->second];
      adapter.dat12_only |= line.is_dat12() && !for_dat20.contains(line.name);
      adapter.software |= dat::is_software(line);
    }
  return found;
}

std::vector<std::string> Configuration::problems() const {
  std::vector<std::string> found;
  for (const dat::ConfFile* file : {&conf, &dat12_conf})
    for (const dat::ConfProblem& problem : file->problems) found.push_back(file->describe(problem));
  return found;
}

}  // namespace datinfo
