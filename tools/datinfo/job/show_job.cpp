// "datinfo --job".
#include <fmt/format.h>

#include <array>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <set>

#include "dat/conf_parser.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/job/findings.h"
#include "tools/datinfo/json.h"

namespace datinfo {
namespace {

constexpr size_t kMostSkippedShown = 10;

// The key in JSON and the words, in the order of JobProcess::State.
constexpr std::array<std::pair<const char*, const char*>, 6> kStateNames{{{"moving", "moving"},
                                                                          {"waiting", "waiting"},
                                                                          {"no_call", "making no call"},
                                                                          {"stopped", "stopped"},
                                                                          {"frozen", "not answering"},
                                                                          {"unknown", "giving no status"}}};

Job read_job(const std::vector<std::string>& files) {
  std::ios::sync_with_stdio(false);  // or std::cin reads byte by byte
  JobReader reader;
  for (const std::string& path : files.empty() ? std::vector<std::string>{"-"} : files) {
    if (path == "-") {
      reader.read(std::cin, "standard input");
    } else if (std::ifstream file(path); !file) {
      reader.skip(fmt::format("{} cannot be opened: {}", path, std::strerror(errno)));
    } else if (file.peek() == EOF && !file.bad()) {
      reader.skip(path + " is empty");
    } else {
      reader.read(file, path);
    }
  }
  return std::move(reader).finish();
}

struct Census {
  explicit Census(const Job& job) {
    std::set<int32_t> ranks;
    for (const HostReport& host : job.hosts) {
      hosts.insert(host.host);
      processes += host.processes.size();
      for (const JobProcess& process : host.processes) {
        add_process(by_state[static_cast<size_t>(process.state)], process, job.symbols);
        if (process.answered() && process.place.rank >= 0 && !ranks.insert(process.place.rank).second)
          repeated.add_rank(process.place.rank);
      }
    }
  }

  std::set<Symbol> hosts;
  size_t processes = 0;
  std::map<size_t, NameList> by_state;
  NameList repeated;
};

Json names_json(const NameList& list) { return {{"ranks", list.ranks()}, {"others", list.names()}}; }

void print_job_json(const Job& job, const std::vector<Finding>& findings, const Census& census) {
  Json found = Json::array();
  for (const Finding& finding : findings) {
    found.push_back({{"kind", name_of(finding.kind)},
                     {"text", finding.sentence},
                     {"culprits", names_json(finding.culprits)},
                     {"hosts", finding.hosts.names()},
                     {"waiting", names_json(finding.waiters)}});
  }
  Json states = Json::object();
  for (const auto& [state, list] : census.by_state) states[kStateNames.at(state).first] = names_json(list);
  print_document({{"verdict", findings.empty() ? Json() : Json(name_of(findings.front().kind))},
                  {"findings", found},
                  {"states", states},
                  {"processes", census.processes},
                  {"hosts", census.hosts.size()},
                  {"repeated_ranks", census.repeated.ranks()},
                  {"skipped", job.skipped}});
}

void print_job_text(const std::vector<Finding>& findings, const Census& census) {
  const auto print = [](const std::string& line) { std::puts(dat::printable(line).c_str()); };
  for (const Finding& finding : findings)
    print((finding.kind < Finding::Kind::Moving ? "! " : "") + finding.sentence);
  print(fmt::format("{} on {}", counted(census.processes, "process"), counted(census.hosts.size(), "host")));
  for (const auto& [state, list] : census.by_state)
    print(fmt::format("  {}: {}", list.text(), kStateNames.at(state).second));
  if (!census.repeated.empty())
    print(fmt::format("several processes have {}, so these reports cover more than one job",
                      census.repeated.text()));
}

}  // namespace

ExitStatus show_job(const Options& options) {
  Job job = read_job(options.files);
  for (size_t i = 0; i < std::min(job.skipped.size(), kMostSkippedShown); ++i)
    fmt::print(stderr, "datinfo: skipped: {}\n", dat::printable(job.skipped[i]));
  if (job.skipped.size() > kMostSkippedShown)
    fmt::print(stderr, "datinfo: skipped: {} more, which --json lists\n",
               job.skipped.size() - kMostSkippedShown);
  if (job.hosts.empty()) {
    fmt::print(stderr, "datinfo: there is no whole report; give --job the output of datinfo --all --json\n");
    if (options.json) print_job_json(job, {}, Census(job));
    return Unusable;
  }

  const std::vector<Finding> findings = judge_job(job);
  options.json ? print_job_json(job, findings, Census(job)) : print_job_text(findings, Census(job));
  return findings.front().kind < Finding::Kind::Moving ? Degraded : Healthy;
}

}  // namespace datinfo
