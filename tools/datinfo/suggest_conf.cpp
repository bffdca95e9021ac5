// "datinfo --conf": the entries in force, and new ones for this host's ports, each tried before it is
// offered.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "dat/known_providers.h"
#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/conf_lines.h"
#include "tools/datinfo/configuration.h"
#include "tools/datinfo/memory_file.h"
#include "tools/datinfo/verdict.h"

namespace datinfo {
namespace {

struct Draft {
  ConfLines entries;
  std::set<std::string> added;  // Names that no file had and nobody asked for.
  std::set<std::string> pointed;

  bool has(const std::string& name) const {
    return std::ranges::find(entries, name, &dat::ConfEntry::name) != entries.end();
  }

  // Programs take the first entry that opens, so hardware goes ahead of the software entries at the end.
  void insert(const dat::ConfEntry& entry) {
    auto place = entries.end();
    while (!dat::is_software(entry) && place != entries.begin() && dat::is_software(place[-1])) --place;
    entries.insert(place, entry);
  }
};

Draft entries_in_force(const Configuration& configuration) {
  Draft draft;
  for (const dat::ConfFile& file : configuration.files)
    if (file.origin != dat::ConfOrigin::Dat12)
      draft.entries.insert(draft.entries.end(), file.entries.begin(), file.entries.end());
  // In one file these must not come first, since some MPI libraries take the first entry of either version.
  if (const dat::ConfFile& file = configuration.files.front(); file.origin == dat::ConfOrigin::Dat12)
    for (const dat::ConfEntry& entry : file.entries) draft.insert(entry);
  return draft;
}

void point(Draft& draft, const std::string& request, const std::vector<RdmaPort>& ports) {
  const size_t equals = request.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == request.size() ||
      equals >= DAT_NAME_MAX_LENGTH || dat::printable(request) != request)
    throw BadTarget(
        fmt::format("\"{}\" is not NAME=TARGET, as ofa-v2-ib0=mlx5_0:1 is", dat::printable(request)));
  const std::string name = request.substr(0, equals);
  const std::string target = request.substr(equals + 1);
  if (!draft.has(name)) draft.insert(pointed_at({.name = name, .major = 2}, target, ports, draft.entries));
  for (dat::ConfEntry& entry : draft.entries)
    if (entry.name == name) entry = pointed_at(entry, target, ports, draft.entries);
  draft.added.erase(name);
  draft.pointed.insert(name);
}

std::map<std::string, Outcome> try_draft(const Draft& draft, const Options& options) {
  const MemoryFile conf;
  std::map<std::string, Outcome> outcomes;
  std::vector<std::string> names;
  for (const dat::ConfEntry& entry : draft.entries) {
    conf.append(entry.text + '\n');
    if (outcomes.try_emplace(entry.name).second) names.push_back(entry.name);
  }
  setenv("DAT_OVERRIDE", conf.path().c_str(), 1);
  const std::vector<Outcome> found = run_trials(names, probe, options.timeout);
  for (size_t i = 0; i < names.size(); ++i) outcomes[names[i]] = found[i];
  return outcomes;
}

// An entry that was in force stays, whether or not it works on this host: others may share the file.
void print_draft(const Draft& draft, const std::map<std::string, Outcome>& outcomes) {
  fmt::print("# Written by \"datinfo --conf\". See dat.conf(5).\n");
  for (const dat::ConfEntry& entry : draft.entries) {
    const Outcome& outcome = outcomes.at(entry.name);
    const bool added = draft.added.contains(entry.name);
    if (added && entry.name == kSoftwareBetweenHosts)
      fmt::print("# Between hosts, over TCP. Like an RDMA fabric, it neither authenticates nor encrypts.\n");
    if (const std::string choice = describe_choice(outcome);
        !choice.empty() && dat::device_of(entry) == "auto")
      fmt::print("# On this host, {}.\n", choice);
    if (added && !outcome.succeeded()) fmt::print("# Not usable now: {}\n#", outcome.cause);
    fmt::print("{}\n", entry.text);
  }
}

}  // namespace

ExitStatus suggest_conf(const Options& options) {
  const Configuration configuration;
  const std::vector<RdmaPort> ports = rdma_ports();
  Draft draft = entries_in_force(configuration);
  for (const dat::ConfEntry& entry : entries_for(ports)) {
    if (draft.has(entry.name)) continue;
    draft.insert(entry);
    draft.added.insert(entry.name);
  }
  try {
    for (const std::string& request : options.points) point(draft, request, ports);
  } catch (const BadTarget& error) {
    fmt::print(stderr, "datinfo: --point: {}\n", error.what());
    return BadUsage;
  }
  const std::map<std::string, Outcome> outcomes = try_draft(draft, options);

  if (options.json) {
    Json entries = Json::array();
    for (const dat::ConfEntry& entry : draft.entries) {
      entries.push_back(verdict_json(entry.name, outcomes.at(entry.name)));
      entries.back()["line"] = entry.text;
    }
    print_document({{"entries", entries}});
  } else {
    print_draft(draft, outcomes);
  }

  const std::vector<std::string> problems = configuration.problems();
  for (const std::string& problem : problems) fmt::print(stderr, "datinfo: left out: {}\n", problem);
  bool usable = std::ranges::any_of(outcomes, [](const auto& named) { return named.second.succeeded(); });
  for (const std::string& name : draft.pointed) {
    if (outcomes.at(name).succeeded()) continue;
    fmt::print(stderr, "datinfo: {} is not usable now: {}\n", name, outcomes.at(name).cause);
    usable = false;
  }
  return !usable ? Unusable : problems.empty() ? Healthy : Degraded;
}

}  // namespace datinfo
