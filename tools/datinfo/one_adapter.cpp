// "datinfo NAME" and "datinfo --check NAME".
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/configuration.h"
#include "tools/datinfo/host.h"
#include "tools/datinfo/registry_library.h"
#include "tools/datinfo/variables.h"
#include "tools/datinfo/verdict.h"

namespace datinfo {
namespace {

struct AdapterReport {
  std::string name;
  Outcome outcome;
  Configuration configuration{};
  std::optional<AdapterName> entry = configuration.find(name);
  std::vector<std::string> warnings = spelling_warnings();
};

using Sections = std::vector<std::pair<std::string, std::vector<Fact>>>;

Sections sections_of(const Outcome& outcome) {
  Sections sections;
  for (const Fact& fact : outcome.facts) {
    if (sections.empty() || sections.back().first != fact.section) sections.push_back({fact.section, {}});
    sections.back().second.push_back(fact);
  }
  return sections;
}

void print_json(const AdapterReport& report) {
  Json json = verdict_json(report.name, report.outcome);
  json["library"] = registry_path();
  json["source"] =
      report.entry ? report.configuration.place_json(report.entry->file, report.entry->line) : Json();
  json["warnings"] = report.warnings;
  for (const Fact& fact : report.outcome.facts)
    json[fact.section][fact.name] = fact.is_text ? Json(fact.value) : Json::parse(fact.value);
  print_document(json);
}

// Three attributes are sets, with one hexadecimal digit for each member.
std::string readable_value(const Fact& fact) {
  static const std::map<std::string, std::vector<const char*>> kSets = {
      {"srq_watermarks_supported", {"low", "soft high", "hard high"}},
      {"srq_info_supported", {"available count", "outstanding count"}},
      {"ep_recv_info_supported", {"buffers allocated", "buffer span"}}};
  const auto set = kSets.find(fact.name);
  if (fact.is_text || set == kSets.end()) return fact.value;
  std::vector<const char*> members;
  for (size_t i = 0; i < set->second.size(); ++i)
    if (std::stoll(fact.value) >> 4 * i & 1) members.push_back(set->second[i]);
  return members.empty() ? "none" : fmt::to_string(fmt::join(members, ", "));
}

void print_text(const AdapterReport& report) {
  const Outcome& outcome = report.outcome;
  fmt::print("library: {}\n", registry_path());
  if (report.entry)
    fmt::print("entry: {}\n", report.configuration.files[report.entry->file].place(report.entry->line));
  for (const auto& [section, facts] : sections_of(outcome)) {
    const size_t width =
        std::ranges::max(facts, {}, [](const Fact& fact) { return fact.name.size(); }).name.size();
    fmt::print("{}:\n", section);
    for (const Fact& fact : facts) fmt::print("  {:{}}  {}\n", fact.name, width, readable_value(fact));
  }
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
  fmt::print("{} is {}", dat::printable(report.name), outcome.succeeded() ? "usable\n" : "");
  if (!outcome.succeeded()) print_cause(outcome);
  print_log(outcome);
}

ExitStatus print_report(const AdapterReport& report, const Options& options) {
  for (const std::string& problem : report.configuration.problems())
    fmt::print(stderr, "datinfo: {}\n", problem);
  options.json ? print_json(report) : print_text(report);
  return report.outcome.succeeded() ? Healthy : Unusable;
}

// The transfers of a check fit in a limit under which no job runs. Root is exempt from the limit, but a Slurm
// prolog runs as root on behalf of a job that will inherit it.
void judge_locked_memory(AdapterReport& report, const Options& options) {
  const std::optional<std::string> shortage = locked_memory_shortage(options.locked_memory);
  if (!shortage) return;
  const char* job_user = getenv("SLURM_JOB_UID");
  if (may_exceed_locked_memory_limit() && (!job_user || std::string_view(job_user) == "0"))
    return report.warnings.push_back("for other users, " + *shortage);
  report.outcome.facts.push_back({"checks", "locked_memory", "failed"});
  report.outcome.cause = *shortage;
}

// The software provider chooses a channel for each connection, and tells only its log.
void add_channel(const std::string& name, const Options& options, Outcome& outcome) {
  const Outcome traced = run_trials({name}, trace_connection, options.timeout).front();
  for (const std::string& line : traced.log)
    if (const size_t channel = line.find(": ", line.find("path to ")); channel != std::string::npos) {
      outcome.facts.insert(outcome.facts.begin(), {"path", "channel", line.substr(channel + 2)});
      return;
    }
}

Outcome check_between_hosts(const std::string& name, const Options& options) {
  constexpr int kWaits = 5;  // Each may take the timeout, and then knows better than the trial what to blame.
  const int terminal = dup(STDERR_FILENO);  // A trial's own standard error is its log.
  const Work work = [&](const std::string& adapter, const Note& note) {
    check_peer(adapter, options, terminal, note);
  };
  Outcome outcome = run_trials({name}, work, kWaits * options.timeout + options.listen * kListenTime).front();
  close(terminal);
  return outcome;
}

}  // namespace

ExitStatus show_adapter(const std::string& name, const Options& options) {
  return print_report({name, run_trials({name}, probe, options.timeout).front()}, options);
}

ExitStatus check_adapter(const std::string& name, const Options& options) {
  const bool between_hosts = options.listen || !options.peer.empty();
  AdapterReport report{name, between_hosts ? check_between_hosts(name, options)
                                           : run_trials({name}, check_transfers, options.timeout).front()};
  if (report.outcome.succeeded()) {
    const bool software = report.entry && report.entry->software;
    if (!software) judge_locked_memory(report, options);
    if (software && !between_hosts) add_channel(name, options, report.outcome);
  }
  return print_report(report, options);
}

}  // namespace datinfo
