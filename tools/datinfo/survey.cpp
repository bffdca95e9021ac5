// "datinfo" with no arguments: every entry of dat.conf, usable or why not.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/configuration.h"
#include "tools/datinfo/host.h"
#include "tools/datinfo/registry_library.h"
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

void judge(Survey& survey) {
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
  constexpr uint64_t kEnoughForMpi = 1 << 30;
  if (const auto limit = locked_memory_limit();
      hardware_usable && limit && *limit < kEnoughForMpi && geteuid() != 0)
    survey.warnings.push_back(fmt::format("the locked-memory limit of {} KiB is low for MPI; {}",
                                          *limit >> 10, kLockedMemoryRemedy));
}

Survey take_survey(const Options& options) {
  Survey survey;
  std::vector<std::string> names(survey.adapters.size());
  std::ranges::transform(survey.adapters, names.begin(), &AdapterName::name);
  survey.outcomes = run_trials(names, probe, options.timeout);
  judge(survey);
  return survey;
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
  }
  const bool built_in = survey.conf.origin == dat::ConfOrigin::BuiltIn;
  print_document({{"conf", built_in ? Json() : Json(survey.conf.path)},
                  {"dat12_conf", survey.dat12_conf.path.empty() ? Json() : Json(survey.dat12_conf.path)},
                  {"library", registry_path()},
                  {"rdma_ports", ports},
                  {"entries", entries},
                  {"warnings", survey.warnings},
                  {"exit_status", survey.status}});
}

void print_host(const Survey& survey) {
  fmt::print("Configuration: {}{}\n", survey.conf.path,
             survey.conf.origin == dat::ConfOrigin::Override ? " (from DAT_OVERRIDE)" : "");
  if (!survey.dat12_conf.path.empty()) fmt::print("For DAT 1.2:   {}\n", survey.dat12_conf.path);
  fmt::print("Library:       {}\n", registry_path());
  if (survey.ports.empty()) fmt::print("RDMA ports:    none\n");
  for (const RdmaPort& port : survey.ports)
    fmt::print("RDMA port:     {} {}, {}, {}, interface {}\n", port.device, port.number, port.link_layer,
               port.state,
               port.interfaces.empty() ? "none" : fmt::to_string(fmt::join(port.interfaces, " ")));
  fmt::print("\n");
}

std::string label(const std::vector<std::string>& names) {
  const std::string first = dat::printable(names.front());
  return names.size() == 1 ? first : fmt::format("{} and {} more", first, names.size() - 1);
}

// Unless verbose, entries for absent hardware share one line, and so do entries that fail for the same cause.
void print_entries(const Survey& survey, bool verbose) {
  std::vector<std::pair<std::vector<std::string>, const Outcome*>> rows;
  std::vector<std::string> absent;
  for (size_t i = 0; i < survey.adapters.size(); ++i) {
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
    } else {
      print_cause(*outcome);
    }
    if (verbose) print_log(*outcome);
  }
  if (!absent.empty())
    fmt::print("{:{}}  no such device or interface on this host (--verbose lists each)\n", label(absent),
               width);
}

}  // namespace

ExitStatus survey_entries(const Options& options) {
  const Survey survey = take_survey(options);
  if (options.json) {
    print_json(survey);
  } else {
    print_host(survey);
    print_entries(survey, options.verbose);
    for (const std::string& warning : survey.warnings) fmt::print("warning: {}\n", warning);
  }
  return survey.status;
}

}  // namespace datinfo
