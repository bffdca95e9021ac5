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

struct EntriesReport : Configuration {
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

void judge(EntriesReport& report, const Options& options) {
  bool any_usable = false;
  bool hardware_usable = false;
  for (size_t i = 0; i < report.adapters.size(); ++i) {
    any_usable |= report.outcomes[i].succeeded();
    hardware_usable |= report.outcomes[i].succeeded() && !report.adapters[i].software;
  }
  report.warnings = report.problems();
  const bool hardware_unused = !report.ports.empty() && !hardware_usable;
  report.status = !any_usable ? Unusable : hardware_unused || !report.warnings.empty() ? Degraded : Healthy;

  if (!any_usable || hardware_unused)
    report.warnings.push_back(fmt::format("no entry {}; \"datinfo --conf\" writes a dat.conf for this host",
                                          any_usable ? "reaches this host's RDMA hardware" : "is usable"));
  if (const auto shortage = locked_memory_shortage(options.locked_memory);
      hardware_usable && shortage && !may_exceed_locked_memory_limit())
    report.warnings.push_back(*shortage);
  for (const std::string& warning : spelling_warnings()) report.warnings.push_back(warning);
}

EntriesReport try_entries(const Options& options) {
  EntriesReport report;
  std::vector<std::string> names(report.adapters.size());
  std::ranges::transform(report.adapters, names.begin(), &AdapterName::name);
  report.outcomes = run_trials(names, probe, options.timeout);
  judge(report, options);
  return report;
}

// The path of the first file of one of these origins, or null.
Json first_path(const EntriesReport& report, std::initializer_list<dat::ConfOrigin> origins) {
  for (const dat::ConfFile& file : report.files)
    if (std::ranges::find(origins, file.origin) != origins.end()) return file.path;
  return {};
}

void print_json(const EntriesReport& report) {
  Json ports = Json::array();
  for (const RdmaPort& port : report.ports)
    ports.push_back({{"device", port.device},
                     {"port", port.number},
                     {"state", port.state},
                     {"link_layer", port.link_layer},
                     {"interfaces", port.interfaces}});
  Json entries = Json::array();
  for (size_t i = 0; i < report.adapters.size(); ++i) {
    const Outcome& outcome = report.outcomes[i];
    entries.push_back(verdict_json(report.adapters[i].name, outcome));
    entries.back()["address"] = outcome.facts.empty() ? Json() : Json(outcome.value("address"));
    entries.back()["dat12_only"] = report.adapters[i].dat12_only;
    entries.back()["source"] = report.place_json(report.adapters[i].file, report.adapters[i].line);
    if (const std::string chosen = outcome.value("DAT_AUTO_CHOSEN"); !chosen.empty())
      entries.back().update({{"chosen", chosen}, {"passed_over", outcome.value("DAT_AUTO_PASSED_OVER")}});
  }
  Json files = Json::array();
  Json shadowed = Json::array();
  for (size_t i = 0; i < report.files.size(); ++i) {
    if (report.files[i].origin != dat::ConfOrigin::BuiltIn) files.push_back(report.files[i].path);
    for (const dat::ShadowedEntry& hidden : report.files[i].shadowed)
      shadowed.push_back({{"name", hidden.entry.name},
                          {"source", report.place_json(i, hidden.entry.line)},
                          {"by", report.place_json(hidden.by_file, hidden.by_line)}});
  }
  print_document({{"conf", first_path(report, {dat::ConfOrigin::Override, dat::ConfOrigin::Search})},
                  {"dat12_conf", first_path(report, {dat::ConfOrigin::Dat12})},
                  {"files", files},
                  {"library", registry_path()},
                  {"rdma_ports", ports},
                  {"entries", entries},
                  {"shadowed", shadowed},
                  {"warnings", report.warnings},
                  {"exit_status", report.status}});
}

void print_host(const EntriesReport& report) {
  fmt::print("Library:       {}\n", registry_path());
  if (report.ports.empty()) fmt::print("RDMA ports:    none\n");
  for (const RdmaPort& port : report.ports)
    fmt::print("RDMA port:     {} {}, {}, {}, interface {}\n", port.device, port.number, port.link_layer,
               port.state,
               port.interfaces.empty() ? "none" : fmt::to_string(fmt::join(port.interfaces, " ")));
}

std::string label(const std::vector<std::string>& names) {
  const std::string first = dat::printable(names.front());
  return names.size() == 1 ? first : fmt::format("{} and {} more", first, names.size() - 1);
}

// Unless verbose, entries for absent hardware share one line, and so do entries that fail for the same cause.
void print_entries(const EntriesReport& report, size_t file, bool verbose) {
  std::vector<std::pair<std::vector<std::string>, const Outcome*>> rows;
  std::vector<std::string> absent;
  for (size_t i = 0; i < report.adapters.size(); ++i) {
    if (report.adapters[i].file != file) continue;
    const Outcome& outcome = report.outcomes[i];
    const bool folds = !verbose && !outcome.succeeded();
    const auto same =
        std::ranges::find(rows, outcome.cause, [](const auto& row) { return row.second->cause; });
    if (folds && lacks_hardware(outcome)) {
      absent.push_back(report.adapters[i].name);
    } else if (folds && same != rows.end()) {
      same->first.push_back(report.adapters[i].name);
    } else {
      rows.push_back({{report.adapters[i].name}, &outcome});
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
void print_shadowed(const EntriesReport& report, const dat::ConfFile& file, bool verbose) {
  std::vector<std::string> repeated;
  for (const dat::ShadowedEntry& hidden : file.shadowed) {
    const dat::ConfFile& winner = report.files[hidden.by_file];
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

void print_file(const EntriesReport& report, size_t index, bool verbose) {
  const dat::ConfFile& file = report.files[index];
  fmt::print("\nConfiguration: {}{}\n", file.path,
             file.origin == dat::ConfOrigin::Override ? " (from DAT_OVERRIDE)"
             : file.origin == dat::ConfOrigin::Dat12  ? " (for DAT 1.2)"
                                                      : "");
  print_entries(report, index, verbose);
  print_shadowed(report, file, verbose);
}

}  // namespace

ExitStatus survey_entries(const Options& options) {
  const EntriesReport report = try_entries(options);
  if (options.json) {
    print_json(report);
  } else {
    print_host(report);
    for (size_t i = 0; i < report.files.size(); ++i) print_file(report, i, options.verbose);
    for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
  }
  return report.status;
}

}  // namespace datinfo
