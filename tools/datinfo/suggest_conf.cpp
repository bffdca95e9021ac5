// "datinfo --conf": an entry for each way to use each port, tried before it is offered.
#include <fmt/format.h>

#include <algorithm>

#include "tools/datinfo/adapter.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/host.h"
#include "tools/datinfo/memory_file.h"
#include "tools/datinfo/verdict.h"

namespace datinfo {
namespace {

constexpr char kBetweenHosts[] = "soft-lan";

struct Candidates {
  std::vector<std::string> names;
  std::vector<std::string> lines;

  void add(const std::string& suffix, const char* library, const std::string& parameters) {
    const std::string name = "ofa-v2-" + suffix;
    if (std::ranges::find(names, name) != names.end()) return;
    names.push_back(name);
    lines.push_back(
        fmt::format(R"({} u2.0 nonthreadsafe default {}.so.2 dapl.2.0 "{}" "")", name, library, parameters));
  }
};

// The names follow the shipped file's, and the most widely usable come first.
Candidates candidates_for(const std::vector<RdmaPort>& ports) {
  Candidates candidates;
  if (!ports.empty()) candidates.add("auto", "libdaplofa", "auto 0");
  for (const RdmaPort& port : ports)
    for (const std::string& interface : port.interfaces)
      candidates.add(interface, "libdaplofa", interface + " 0");
  for (const auto& [letter, library] : {std::pair{'s', "libdaploscm"}, std::pair{'u', "libdaploucm"}})
    for (const RdmaPort& port : ports)
      if (!port.iwarp)  // It connects through librdmacm only.
        candidates.add(port.device + '-' + port.number + letter, library, port.device + ' ' + port.number);
  candidates.add("soft", "libdaplsoft", "lo 0");
  candidates.add("soft-tcp", "libdaplsoft", "lo 0 tcp");
  candidates.add(kBetweenHosts, "libdaplsoft", "auto 0");
  return candidates;
}

}  // namespace

ExitStatus suggest_conf(const Options& options) {
  const Candidates candidates = candidates_for(rdma_ports());
  const MemoryFile conf;
  for (const std::string& line : candidates.lines) conf.append(line + '\n');
  setenv("DAT_OVERRIDE", conf.path().c_str(), 1);
  const std::vector<Outcome> outcomes = run_trials(candidates.names, probe, options.timeout);

  std::string text = "# Written by \"datinfo --conf\". See dat.conf(5).\n";
  Json entries = Json::array();
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (candidates.names[i].ends_with(kBetweenHosts))
      text += "# Between hosts, over TCP. Like an RDMA fabric, it neither authenticates nor encrypts.\n";
    if (!outcomes[i].succeeded()) text += "# Not usable now: " + outcomes[i].cause + "\n#";
    text += candidates.lines[i] + '\n';
    entries.push_back(verdict_json(candidates.names[i], outcomes[i]));
    entries.back()["line"] = candidates.lines[i];
  }
  if (options.json) {
    print_document({{"entries", entries}});
  } else {
    fmt::print("{}", text);
  }
  return std::ranges::any_of(outcomes, &Outcome::succeeded) ? Healthy : Unusable;
}

}  // namespace datinfo
