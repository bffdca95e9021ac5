// "datinfo --pid".
#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "dapl/status/summary.h"
#include "dat/conf_parser.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/json.h"
#include "tools/datinfo/running_process.h"

namespace datinfo {
namespace {

using namespace dapl::status;  // NOLINT(google-build-using-namespace)
using Reports = std::vector<Report>;

template <size_t Size>
Json text_or_null(const Text<Size>& text) {
  return text.empty() ? Json() : Json(text.view());
}

Json traffic_json(const Traffic& traffic) {
  return {{"operations", traffic.operations}, {"bytes", traffic.bytes}};
}

void add_traffic(Json& object, const Totals& totals, const Rate& rate) {
  object["sends"] = traffic_json(totals.sends);
  object["writes"] = traffic_json(totals.writes);
  object["reads"] = traffic_json(totals.reads);
  object["receives"] = traffic_json(totals.receives);
  object["operations_per_second"] = rate.operations;
  object["bytes_per_second"] = rate.bytes;
}

Json concern_json(Concern concern) {
  if (concern == Concern::None) return {};
  return concern == Concern::Unread ? "unread" : concern == Concern::Stuck ? "stuck" : "failed";
}

Json endpoint_json(const EndpointRecord& endpoint) {
  Json object{{"handle", fmt::format("{:#x}", endpoint.handle)},
              {"peer", text_or_null(endpoint.peer)},
              {"qualifier", endpoint.qualifier},
              {"peer_pid", endpoint.peer_process != 0 ? Json(endpoint.peer_process) : Json()},
              {"state", endpoint.state.view()},
              {"path", text_or_null(endpoint.path)},
              {"no_better_path", text_or_null(endpoint.no_better_path)},
              {"concern", concern_json(endpoint.concern)},
              {"waits_for", text_or_null(endpoint.waits_for)},
              {"waited_seconds", endpoint.waited_seconds},
              {"outstanding", traffic_json(endpoint.outstanding)},
              {"oldest_request", text_or_null(endpoint.oldest_request)},
              {"receives_posted", endpoint.receives_posted},
              {"completions_unread", endpoint.completions_unread}};
  add_traffic(object, endpoint.totals, endpoint.rate);
  return object;
}

Json report_json(const Report& report) {
  const AdapterRecord& adapter = report.adapter;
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
  for (const EndpointRecord& endpoint : report.endpoints) endpoints.push_back(endpoint_json(endpoint));
  return object;
}

Concern worst_concern(const Report& report) {
  if (report.adapter.failed != 0) return Concern::Failed;
  const Concern of_endpoints = report.endpoints.empty() ? Concern::None : report.endpoints.front().concern;
  return std::max(of_endpoints, report.adapter.requests_unanswered != 0 ? Concern::Unread : Concern::None);
}

ExitStatus print_reports(int process, Reports reports, const Options& options) {
  std::ranges::stable_sort(reports, std::greater(), worst_concern);
  const bool healthy = worst_concern(reports.front()) < Concern::Stuck;
  const bool watching = options.watch.count() != 0;
  if (options.json) {
    Json adapters = Json::array();
    for (const Report& report : reports) adapters.push_back(report_json(report));
    print_document({{"pid", process}, {"healthy", healthy}, {"adapters", adapters}}, watching ? -1 : 2);
  } else {
    constexpr const char* kClearScreen = "\033[H\033[2J";
    if (watching) std::fputs(isatty(STDOUT_FILENO) != 0 ? kClearScreen : "\n", stdout);
    for (const Report& report : reports) {
      for (const std::string& line : summarise(report, {.every_endpoint = options.verbose, .rates = true}))
        std::puts(dat::printable(line).c_str());
    }
  }
  return healthy ? Healthy : Degraded;
}

}  // namespace

ExitStatus show_process(int process, const Options& options) {
  // The process tells what is stuck, and the rates, by comparing each look with the last.
  ask_process(process, options.timeout);
  std::this_thread::sleep_for(std::chrono::duration<double>(1.25 * kStuckAfter));
  ExitStatus status = print_reports(process, ask_process(process, options.timeout), options);

  while (options.watch.count() != 0 && fflush(stdout) == 0) {
    std::this_thread::sleep_for(options.watch);
    try {
      status = print_reports(process, ask_process(process, options.timeout), options);
    } catch (const Unanswered& silence) {
      fprintf(stderr, "datinfo: %s\n", silence.what());
      if (!silence.may_pass) break;
    }
  }
  return status;
}

}  // namespace datinfo
