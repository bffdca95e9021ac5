// "datinfo NAME" and "datinfo --check NAME".
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/configuration.h"
#include "tools/datinfo/registry_library.h"
#include "tools/datinfo/verdict.h"

namespace datinfo {
namespace {

using Sections = std::vector<std::pair<std::string, std::vector<Fact>>>;

Sections sections_of(const Outcome& outcome) {
  Sections sections;
  for (const Fact& fact : outcome.facts) {
    if (sections.empty() || sections.back().first != fact.section) sections.push_back({fact.section, {}});
    sections.back().second.push_back(fact);
  }
  return sections;
}

void print_json(const std::string& name, const Outcome& outcome) {
  Json report = verdict_json(name, outcome);
  report["library"] = registry_path();
  for (const Fact& fact : outcome.facts)
    report[fact.section][fact.name] = fact.is_text ? Json(fact.value) : Json::parse(fact.value);
  print_document(report);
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

void print_text(const std::string& name, const Outcome& outcome) {
  fmt::print("library: {}\n", registry_path());
  for (const auto& [section, facts] : sections_of(outcome)) {
    const size_t width =
        std::ranges::max(facts, {}, [](const Fact& fact) { return fact.name.size(); }).name.size();
    fmt::print("{}:\n", section);
    for (const Fact& fact : facts) fmt::print("  {:{}}  {}\n", fact.name, width, readable_value(fact));
  }
  fmt::print("{} is {}", dat::printable(name), outcome.succeeded() ? "usable\n" : "");
  if (!outcome.succeeded()) print_cause(outcome);
  print_log(outcome);
}

ExitStatus report(const std::string& name, const Outcome& outcome, const Options& options) {
  // A bad line may be why the name is unknown.
  for (const std::string& problem : Configuration().problems()) fmt::print(stderr, "datinfo: {}\n", problem);
  (options.json ? print_json : print_text)(name, outcome);
  return outcome.succeeded() ? Healthy : Unusable;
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
  return report(name, run_trials({name}, probe, options.timeout).front(), options);
}

ExitStatus check_adapter(const std::string& name, const Options& options) {
  if (options.listen || !options.peer.empty())
    return report(name, check_between_hosts(name, options), options);
  Outcome outcome = run_trials({name}, check_transfers, options.timeout).front();
  const auto is_software = [&](const AdapterName& entry) { return entry.name == name && entry.software; };
  if (outcome.succeeded() && std::ranges::any_of(Configuration().names(), is_software))
    add_channel(name, options, outcome);
  return report(name, outcome, options);
}

}  // namespace datinfo
