// "datinfo --pid".
#include <fmt/format.h>
#include <unistd.h>

#include <map>
#include <set>
#include <thread>

#include "dat/conf_parser.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/json.h"
#include "tools/datinfo/process/summary.h"

namespace datinfo {
namespace {

template <class Value>
Json null_unless(bool known, const Value& value) {
  return known ? Json(value) : Json();
}

Json text_or_null(std::string_view text) { return null_unless(!text.empty(), text); }

Json traffic_json(const dapl::status::Traffic& traffic) {
  return {{"operations", traffic.operations}, {"bytes", traffic.bytes}};
}

void add_traffic(Json& object, const dapl::status::Totals& totals, const Rate& rate) {
  object["sends"] = traffic_json(totals.sends);
  object["writes"] = traffic_json(totals.writes);
  object["reads"] = traffic_json(totals.reads);
  object["receives"] = traffic_json(totals.receives);
  object["operations_per_second"] = rate.operations;
  object["bytes_per_second"] = rate.bytes;
}

Json severity_json(Severity severity) {
  if (severity == Severity::None) return {};
  return severity == Severity::Unread ? "unread" : severity == Severity::Stuck ? "stuck" : "failed";
}

Json endpoint_json(const EndpointReport& endpoint) {
  const dapl::ProcessIdentity& peer = endpoint.peer_process;
  Json object{{"handle", fmt::format("{:#x}", endpoint.handle)},
              {"peer", text_or_null(endpoint.peer.view())},
              {"qualifier", endpoint.qualifier},
              {"peer_pid", null_unless(peer.known(), peer.pid)},
              {"peer_host", text_or_null(peer.host_name())},
              {"peer_rank", null_unless(peer.rank >= 0, peer.rank)},
              {"state", endpoint.state.view()},
              {"path", text_or_null(endpoint.path.view())},
              {"no_better_path", text_or_null(endpoint.no_better_path.view())},
              {"concern", severity_json(endpoint.severity)},
              {"waits_for", text_or_null(endpoint.waits_for)},
              {"waited_seconds", endpoint.waited_seconds},
              {"outstanding", traffic_json(endpoint.outstanding)},
              {"oldest_request", text_or_null(endpoint.oldest_request.view())},
              {"receives_posted", endpoint.receives_posted},
              {"completions_unread", endpoint.completions_unread}};
  add_traffic(object, endpoint.totals, endpoint.rate);
  return object;
}

Json adapter_report_json(const AdapterReport& adapter) {
  Json object{{"name", adapter.name.view()},
              {"provider", adapter.provider.view()},
              {"device", adapter.device.view()},
              {"address", adapter.address.view()},
              {"failed", adapter.failed != 0},
              {"regions", adapter.regions},
              {"service_points", adapter.service_points},
              {"requests_unanswered", adapter.requests_unanswered},
              {"connections_made", adapter.connections_made},
              {"connections_failed", adapter.connections_failed}};
  add_traffic(object, adapter.totals, adapter.rate);
  Json& endpoints = object["endpoints"] = Json::array();
  for (const EndpointReport& endpoint : adapter.endpoint_reports)
    endpoints.push_back(endpoint_json(endpoint));
  return object;
}

void print_process(const Process& process, const ProcessReport& report, const Options& options) {
  const int rank = report.adapters.front().process.rank;
  if (options.json) {
    Json adapters = Json::array();
    for (const AdapterReport& adapter : report.adapters) adapters.push_back(adapter_report_json(adapter));
    const bool one_of_many = options.watch.count() != 0 || options.pids.size() > 1;
    return print_document({{"pid", process.pid},
                           {"rank", null_unless(rank >= 0, rank)},
                           {"program", process.program},
                           {"healthy", report.healthy()},
                           {"state", name_of(report.activity)},
                           {"still_seconds", report.quiet_seconds},
                           {"waits_for", wait_words(report)},
                           {"adapters", adapters}},
                          one_of_many ? -1 : 2);
  }
  for (const AdapterReport& adapter : report.adapters) {
    for (const std::string& line : summarise(adapter, options.verbose))
      std::puts(dat::printable(line).c_str());
  }
  std::puts(dat::printable(fmt::format("process {} ({}{}): {}; {}", process.pid, process.program,
                                       rank >= 0 ? fmt::format(", rank {}", rank) : "", traffic_words(report),
                                       wait_words(report)))
                .c_str());
}

// The processes that --pid names, for as long as they may answer.
class Watchlist {
 public:
  explicit Watchlist(const Options& options) : options_(options) {
    for (const int pid : options.pids) assessors_[pid];
  }

  bool empty() const { return assessors_.empty(); }
  // Until a process has been reported, its silence is final.
  void take_baseline() { look(false); }
  void report() { look(true); }

  ExitStatus status() const {
    if (statuses_.size() != std::set(options_.pids.begin(), options_.pids.end()).size()) return Unusable;
    return std::ranges::all_of(statuses_, [](const auto& item) { return item.second; }) ? Healthy : Degraded;
  }

 private:
  void complain(int pid, std::string_view cause, bool may_pass) {
    fflush(stdout);
    fmt::print(stderr, "datinfo: process {} {}\n", pid, cause);
    if (!may_pass || !statuses_.contains(pid)) assessors_.erase(pid);
  }

  void look(bool print) {
    std::vector<Process> processes;
    for (auto next = assessors_.begin(); next != assessors_.end();) {
      const int pid = (next++)->first;
      if (std::optional<Process> process = find_process(pid)) {
        processes.push_back(std::move(*process));
      } else {
        complain(pid, "does not exist, or is hidden from this user", false);
      }
    }
    const std::vector<Answer> answers = ask_processes(processes, options_.timeout);
    for (size_t i = 0; i < processes.size(); ++i) {
      const int pid = processes[i].pid;
      const Silence silence = answers[i].silence;
      if (silence == Silence::NoSocket && !shares_our_network(pid)) {
        complain(pid, fmt::format("is in another network namespace; run datinfo under nsenter -t {} -n", pid),
                 false);
      } else if (silence != Silence::None) {
        complain(pid, explain(silence), silence == Silence::Stopped || silence == Silence::Frozen);
      } else if (const ProcessReport report = assessors_[pid].assess(answers[i]); print) {
        print_process(processes[i], report, options_);
        statuses_[pid] = report.healthy();
      }
    }
  }

  const Options& options_;
  std::map<int, Assessor> assessors_;
  std::map<int, bool> statuses_;  // whether each was healthy when it was last reported
};

}  // namespace

ExitStatus show_processes(const Options& options) {
  constexpr const char* kClearScreen = "\033[H\033[2J";
  const bool watching = options.watch.count() != 0;
  Watchlist watchlist(options);
  watchlist.take_baseline();
  for (std::chrono::duration<double> pause = kBetweenSnapshots; !watchlist.empty(); pause = options.watch) {
    std::this_thread::sleep_for(pause);
    if (watching && !options.json) std::fputs(isatty(STDOUT_FILENO) != 0 ? kClearScreen : "\n", stdout);
    watchlist.report();
    if (!watching || fflush(stdout) != 0) break;
  }
  return watchlist.status();
}

}  // namespace datinfo
