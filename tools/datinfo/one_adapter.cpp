// "datinfo NAME" and "datinfo --check NAME".
#include <fmt/format.h>

#include <algorithm>

#include "dat/conf_file.h"
#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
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
  for (const Fact& fact : outcome.facts)
    report[fact.section][fact.name] = fact.is_text ? Json(fact.value) : Json::parse(fact.value);
  print_document(report);
}

void print_text(const std::string& name, const Outcome& outcome) {
  for (const auto& [section, facts] : sections_of(outcome)) {
    const size_t width =
        std::ranges::max(facts, {}, [](const Fact& fact) { return fact.name.size(); }).name.size();
    fmt::print("{}:\n", section);
    for (const Fact& fact : facts) fmt::print("  {:{}}  {}\n", fact.name, width, fact.value);
  }
  fmt::print("{} is {}", dat::printable(name), outcome.succeeded() ? "usable\n" : "");
  if (!outcome.succeeded()) print_cause(outcome);
  print_log(outcome);
}

ExitStatus report(const std::string& name, const Work& work, const Options& options) {
  // A bad line may be why the name is unknown.
  const dat::ConfFile conf = dat::read_conf();
  for (const dat::ConfProblem& problem : conf.problems)
    fmt::print(stderr, "datinfo: {}\n", conf.describe(problem));
  const Outcome outcome = run_trials({name}, work, options.timeout).front();
  (options.json ? print_json : print_text)(name, outcome);
  return outcome.succeeded() ? Healthy : Unusable;
}

}  // namespace

ExitStatus show_adapter(const std::string& name, const Options& options) {
  return report(name, probe, options);
}

ExitStatus check_adapter(const std::string& name, const Options& options) {
  return report(name, check_transfers, options);
}

}  // namespace datinfo
