// "datinfo" with no arguments: every entry of dat.conf, usable or why not.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/configuration.h"
#include "tools/datinfo/host.h"
#include "tools/datinfo/registry_library.h"
#include "tools/datinfo/variables.h"
#include "tools/datinfo/verdict.h"

namespace datinfo {
namespace {

struct Survey : Configuration {
  std::vector<RdmaPort> ports = rdma_ports();
  std::vector<AdapterName> adapters = names();
  std::vector<Outcome> outcomes;  // One for each adapter.
  std::vector<std::string> warnings;
  ExitStatus status = Healthy;
};

bool lacks_hardware(const Outcome& outcome) {
  return DAT_GET_TYPE(outcome.status) == DAT_PROVIDER_NOT_FOUND &&
         DAT_GET_SUBTYPE(outcome.status) == DAT_RESOURCE_DEVICE;
}

void judge(Survey& survey, const Options& options) {
  bool any_usable = false;
  bool hardware_usable = false;
  for (size_t i = 0; i < survey.adapters.size(); ++i) {
    any_usable |= survey.outcomes[i].succeeded();
    hardware_usable |= survey.outcomes[i].succeeded() && !survey.adapters[i].software;
  }
  survey.warnings = survey.problems();
  const bool hardware_unused = !survey.ports.empty() && !hardware_usable;
  survey.status = !any_usable ? Unusable : hardware_unused || !survey.warnings.empty() ? Degraded : Healthy;

  if (!any_usable || hardware_unused)
    survey.warnings.push_back(fmt::format("no entry {}; \"datinfo --conf\" writes a dat.conf for this host",
                                          any_usable ? "reaches this host's RDMA hardware" : "is usable"));
  if (const auto shortage = locked_memory_shortage(options.locked_memory);
      hardware_usable && shortage && !may_exceed_locked_memory_limit())
    survey.warnings.push_back(*shortage);
  for (const std::string& warning : spelling_warnings()) survey.warnings.push_back(warning);
}

Survey take_survey(const Options& options) {
  Survey survey;
  std::vector<std::string> names(survey.adapters.size());
  std::ranges::transform(survey.adapters, names.begin(), &AdapterName::name);
  survey.outcomes = run_trials(names, probe, options.timeout);
  judge(survey, options);
  return survey;
}

// The path of the first file of one of these origins, or null.
Json first_path(const Survey& survey, std::initializer_list<dat::ConfOrigin> origins) {
  for (const dat::ConfFile& file : survey.files)
    if (std::ranges::find(origins, file.origin) != origins.end()) return file.path;
  return {};
}

void print_json(const Survey& survey) {
  Json ports = Json::array();
  for (const RdmaPort& port : survey.ports)
    ports.push_back({{"device", port.device},
                     {"port", port.number},
                     {"state", port.state},
                     {"link_layer", port.link_layer},
                     {"interfaces", port.interfaces}});
  Json entries = Json::array();
  for (size_t i = 0; i < survey.adapters.size(); ++i) {
    const Outcome& outcome = survey.outcomes[i];
    entries.push_back(verdict_json(survey.adapters[i].name, outcome));
    entries.back()["address"] = outcome.facts.empty() ? Json() : Json(outcome.value("address"));
    entries.back()["dat12_only"] = survey.adapters[i].dat12_only;
    entries.back()["source"] = survey.place_json(survey.adapters[i].file, survey.adapters[i].line);
    if (const std::string chosen = outcome.value("DAT_AUTO_CHOSEN"); !chosen.empty())
      entries.back().update({{"chosen", chosen}, {"passed_over", outcome.value("DAT_AUTO_PASSED_OVER")}});
  }
  Json files = Json::array();
  Json shadowed = Json::array();
  for (size_t i = 0; i < survey.files.size(); ++i) {
    if (survey.files[i].origin != dat::ConfOrigin::BuiltIn) files.push_back(survey.files[i].path);
    for (const dat::ShadowedEntry& hidden : survey.files[i].shadowed)
      shadowed.push_back({{"name", hidden.entry.name},
                          {"source", survey.place_json(i, hidden.entry.line)},
                          {"by", survey.place_json(hidden.by_file, hidden.by_line)}});
  }
  print_document({{"conf", first_path(survey, {dat::ConfOrigin::Override, dat::ConfOrigin::Search})},
                  {"dat12_conf", first_path(survey, {dat::ConfOrigin::Dat12})},
                  {"files", files},
                  {"library", registry_path()},
                  {"rdma_ports", ports},
                  {"entries", entries},
                  {"shadowed", shadowed},
                  {"warnings", survey.warnings},
                  {"exit_status", survey.status}});
}

void print_host(const Survey& survey) {
  fmt::print("Library:       {}\n", registry_path());
  if (survey.ports.empty()) fmt::print("RDMA ports:    none\n");
  for (const RdmaPort& port : survey.ports)
    fmt::print("RDMA port:     {} {}, {}, {}, interface {}\n", port.device, port.number, port.link_layer,
               port.state,
               port.interfaces.empty() ? "none" : fmt::to_string(fmt::join(port.interfaces, " ")));
}

std::string label(const std::vector<std::string>& names) {
  const std::string first = dat::printable(names.front());
  return names.size() == 1 ? first : fmt::format("{} and {} more", first, names.size() - 1);
}

// Unless verbose, entries for absent hardware share one line, and so do entries that fail for the same cause.
void print_entries(const Survey& survey, size_t file, bool verbose) {
  std::vector<std::pair<std::vector<std::string>, const Outcome*>> rows;
  std::vector<std::string> absent;
  for (size_t i = 0; i < survey.adapters.size(); ++i) {
    if (survey.adapters[i].file != file) continue;
    const Outcome& outcome = survey.outcomes[i];
    const bool folds = !verbose && !outcome.succeeded();
    const auto same =
        std::ranges::find(rows, outcome.cause, [](const auto& row) { return row.second->cause; });
    if (folds && lacks_hardware(outcome)) {
      absent.push_back(survey.adapters[i].name);
    } else if (folds && same != rows.end()) {
      same->first.push_back(survey.adapters[i].name);
    } else {
      rows.push_back({{survey.adapters[i].name}, &outcome});
    }
  }
  size_t width = absent.empty() ? 0 : label(absent).size();
  for (const auto& row : rows) width = std::max(width, label(row.first).size());
  for (const auto& [names, outcome] : rows) {
    fmt::print("{:{}}  ", label(names), width);
    if (outcome->succeeded()) {
      fmt::print("usable{}, address {}\n",
                 outcome->value("dapl_version_major") == "1" ? " by DAT 1.2 programs" : "",
                 outcome->value("address"));
      if (const std::string choice = describe_choice(*outcome); !choice.empty())
        fmt::print("    {}\n", choice);
    } else {
      print_cause(*outcome);
    }
    if (verbose) print_log(*outcome);
  }
  if (!absent.empty())
    fmt::print("{:{}}  no such device or interface on this host (--verbose lists each)\n", label(absent),
               width);
}

bool means_the_same(const dat::ConfEntry& a, const dat::ConfEntry& b) {
  return a.enabled() == b.enabled() && a.major == b.major && a.library == b.library &&
         a.parameters == b.parameters;
}

// Unless verbose, those that say the same as the entry in force share one line.
void print_shadowed(const Survey& survey, const dat::ConfFile& file, bool verbose) {
  std::vector<std::string> repeated;
  for (const dat::ShadowedEntry& hidden : file.shadowed) {
    const dat::ConfFile& winner = survey.files[hidden.by_file];
    const auto in_force = std::ranges::find(winner.entries, hidden.by_line, &dat::ConfEntry::line);
    if (!verbose && in_force != winner.entries.end() && means_the_same(*in_force, hidden.entry)) {
      repeated.push_back(hidden.entry.name);
    } else {
      fmt::print("shadowed: {} (line {}, \"{}\"), by {}\n", dat::printable(hidden.entry.name),
                 hidden.entry.line, dat::printable(hidden.entry.parameters), winner.place(hidden.by_line));
    }
  }
  if (!repeated.empty()) fmt::print("shadowed: {}, by entries that say the same\n", label(repeated));
}

void print_file(const Survey& survey, size_t index, bool verbose) {
  const dat::ConfFile& file = survey.files[index];
  fmt::print("\nConfiguration: {}{}\n", file.path,
             file.origin == dat::ConfOrigin::Override ? " (from DAT_OVERRIDE)"
             : file.origin == dat::ConfOrigin::Dat12  ? " (for DAT 1.2)"
                                                      : "");
  print_entries(survey, index, verbose);
  print_shadowed(survey, file, verbose);
}

}  // namespace

ExitStatus survey_entries(const Options& options) {
  const Survey survey = take_survey(options);
  if (options.json) {
    print_json(survey);
  } else {
    print_host(survey);
    for (size_t i = 0; i < survey.files.size(); ++i) print_file(survey, i, options.verbose);
    for (const std::string& warning : survey.warnings) fmt::print("warning: {}\n", warning);
  }
  return survey.status;
}

}  // namespace datinfo
