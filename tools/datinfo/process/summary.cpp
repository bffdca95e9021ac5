#include "tools/datinfo/process/summary.h"

#include <dat2/udat.h>
#include <fmt/format.h>

#include <span>

#include "tools/datinfo/process/name_list.h"

namespace datinfo {
namespace {

using dapl::status::Totals;
using Lines = std::vector<std::string>;
using EndpointGroup = std::vector<const EndpointReport*>;

// Of the endpoints that have one and the same trouble.
constexpr size_t kMostDetailed = 3;

std::string size_text(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 != kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string traffic_text(const dapl::status::Traffic& traffic, const char* noun) {
  return fmt::format("{} ({})", counted(traffic.operations, noun),
                     size_text(static_cast<double>(traffic.bytes)));
}

std::string totals_text(const Totals& totals, const Rate& rate) {
  std::string text;
  for (const auto& [traffic, noun] :
       {std::pair{totals.sends, "send"}, std::pair{totals.writes, "write"}, std::pair{totals.reads, "read"},
        std::pair{totals.receives, "receive"}}) {
    if (traffic.operations != 0) text += (text.empty() ? "" : ", ") + traffic_text(traffic, noun);
  }
  if (text.empty()) return "no traffic";
  return fmt::format("{}; now {:.0f} a second, {}/s", text, rate.operations, size_text(rate.bytes));
}

std::string state_and_path(const EndpointReport& endpoint) {
  std::string text(endpoint.state.view());
  if (!endpoint.path.empty()) text += fmt::format(" over {}", endpoint.path.view());
  if (!endpoint.no_better_path.empty()) text += fmt::format(" ({})", endpoint.no_better_path.view());
  return text;
}

void add_peer(NameList& list, const EndpointReport& endpoint) {
  const dapl::ProcessIdentity& peer = endpoint.peer_process;
  if (peer.known() && peer.rank >= 0) return list.add_rank(peer.rank);
  list.add_name(peer.known() ? dapl::describe(peer).data() : std::string(endpoint.peer.view()));
}

void add_endpoint(Lines& lines, const EndpointReport& endpoint) {
  std::string head =
      fmt::format("  {} endpoint {:#x}", endpoint.severity != Severity::None ? '!' : ' ', endpoint.handle);
  if (!endpoint.peer.empty())
    head += fmt::format(", peer {} qualifier {}", endpoint.peer.view(), endpoint.qualifier);
  if (endpoint.peer_process.known())
    head += fmt::format(", {}", dapl::describe(endpoint.peer_process).data());
  head += ": " + (!endpoint.waits_for.empty() ? endpoint.waits_for : endpoint.moving ? "moving" : "idle");
  if (endpoint.waited_seconds >= kStuckAfter)
    head += fmt::format(", for at least {:.1f} s", endpoint.waited_seconds);
  lines.push_back(head);

  const std::string indent(8, ' ');
  lines.push_back(indent + state_and_path(endpoint));
  lines.push_back(indent + "so far: " + totals_text(endpoint.totals, endpoint.rate));
  lines.push_back(indent + "outstanding: " + traffic_text(endpoint.outstanding, "request"));
  if (!endpoint.oldest_request.empty())
    lines.back() += fmt::format(", oldest: {}", endpoint.oldest_request.view());
  lines.back() += fmt::format("; {} posted; {} unread", counted(endpoint.receives_posted, "receive"),
                              counted(endpoint.completions_unread, "completion"));
}

std::string folded(std::span<const EndpointReport* const> group) {
  Totals totals;
  Rate rate;
  for (const EndpointReport* const endpoint : group) {
    totals += endpoint->totals;
    rate = {rate.operations + endpoint->rate.operations, rate.bytes + endpoint->rate.bytes};
  }
  const EndpointReport& first = *group.front();
  return fmt::format("    {}, {}: {}{}{}", counted(group.size(), "endpoint"), state_and_path(first),
                     first.waits_for, first.waits_for.empty() ? "" : "; ", totals_text(totals, rate));
}

bool alike(const EndpointReport& a, const EndpointReport& b) {
  const auto traits = [](const EndpointReport& of) {
    return std::array{std::string_view(of.waits_for), of.state.view(), of.path.view(),
                      of.no_better_path.view()};
  };
  return traits(a) == traits(b);
}

// In the order of their first members. The texts come from a short list, so there are few groups.
std::vector<EndpointGroup> groups_of(const std::vector<EndpointReport>& endpoints) {
  std::vector<EndpointGroup> groups;
  for (const EndpointReport& endpoint : endpoints) {
    const auto found =
        std::ranges::find_if(groups, [&](const EndpointGroup& group) { return alike(*group[0], endpoint); });
    (found != groups.end() ? *found : groups.emplace_back()).push_back(&endpoint);
  }
  return groups;
}

void add_group(Lines& lines, const EndpointGroup& group, bool every_endpoint) {
  const bool troubled = group.front()->severity != Severity::None;
  const size_t detailed = std::min(group.size(), every_endpoint ? SIZE_MAX : troubled ? kMostDetailed : 0);
  for (size_t i = 0; i < detailed; ++i) add_endpoint(lines, *group[i]);
  const auto rest = std::span(group).subspan(detailed);
  if (rest.empty()) return;
  lines.push_back(troubled ? "  ! the same for " + counted(rest.size(), "more endpoint") : folded(rest));
}

const char* purpose_of(const dapl::status::EvdRecord& evd) {
  if ((evd.streams & DAT_EVD_DTO_FLAG) != 0) return "transfer";
  return (evd.streams & (DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG)) != 0 ? "connection" : "event";
}

std::string evd_words(const ProcessReport& report) {
  if (report.activity == Activity::NoCall)
    return report.evds_in_use.empty() ? "makes no call" : "makes no call for transfers";
  if (report.evds_in_use.empty()) return "reads no EVD";
  const dapl::status::EvdRecord& evd = report.evds_in_use.front();
  const size_t others = report.evds_in_use.size() - 1;
  return fmt::format("{} {} EVD {:#x}{}", evd.awaited != 0 ? "blocks on" : "polls", purpose_of(evd),
                     evd.handle, others != 0 ? fmt::format(" and {} more", others) : "");
}

}  // namespace

Lines summarise(const AdapterReport& adapter, bool every_endpoint) {
  Lines lines{
      fmt::format("{}: {} on {}, address {}; {}, {}, {}", adapter.name.view(), adapter.provider.view(),
                  adapter.device.view(), adapter.address.view(), counted(adapter.endpoints, "endpoint"),
                  counted(adapter.service_points, "service point"), counted(adapter.regions, "region"))};
  if (adapter.failed != 0) lines.emplace_back("  ! the device has failed; close the adapter");
  if (adapter.requests_unanswered != 0) {
    lines.push_back("  ! the program has yet to accept or reject " +
                    counted(adapter.requests_unanswered, "connection request"));
  }
  for (const EndpointGroup& group : groups_of(adapter.endpoint_reports))
    add_group(lines, group, every_endpoint);
  lines.push_back(fmt::format("    in all: {} made, {} failed; {}",
                              counted(adapter.connections_made, "connection"), adapter.connections_failed,
                              totals_text(adapter.totals, adapter.rate)));
  return lines;
}

std::string traffic_words(const ProcessReport& report) {
  if (report.activity != Activity::Moving)
    return fmt::format("still for {:.1f} s or more", report.quiet_seconds);
  double operations = 0;
  for (const AdapterReport& adapter : report.adapters) operations += adapter.rate.operations;
  return fmt::format("moving, {:.0f} a second", operations);
}

std::string wait_words(const ProcessReport& report) {
  std::string text = evd_words(report);
  const AdapterReport& worst = report.adapters.front();
  NameList troubled;
  NameList with_requests;
  NameList with_receives;
  for (const AdapterReport& adapter : report.adapters) {
    for (const EndpointReport& endpoint : adapter.endpoint_reports) {
      if (&adapter == &worst && endpoint.severity >= Severity::Stuck &&
          endpoint.waits_for == worst.endpoint_reports.front().waits_for)
        add_peer(troubled, endpoint);
      if (endpoint.phase != dapl::status::Phase::Connected) continue;
      if (endpoint.outstanding.operations != 0) add_peer(with_requests, endpoint);
      if (endpoint.receives_posted != 0) add_peer(with_receives, endpoint);
    }
  }
  if (worst.failed != 0) text += "; the device has failed";
  if (worst.requests_left_waiting) text += "; leaves connection requests unanswered";
  if (!troubled.empty())
    text += fmt::format("; {}: {}", troubled.text(), worst.endpoint_reports.front().waits_for);
  if (!with_requests.empty()) text += "; requests outstanding to " + with_requests.text();
  if (!with_receives.empty()) text += "; receives posted for " + with_receives.text();
  return text;
}

const char* name_of(Activity activity) {
  return activity == Activity::Moving ? "moving" : activity == Activity::Waiting ? "waiting" : "no_call";
}

}  // namespace datinfo
