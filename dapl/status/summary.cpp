#include "dapl/status/summary.h"

#include <cinttypes>
#include <cstdio>
#include <span>

namespace dapl::status {
namespace {

using Lines = std::vector<std::string>;
using Group = std::vector<const EndpointRecord*>;

// Of the endpoints that have one and the same trouble.
constexpr size_t kMostDetailed = 3;

template <class Value>
std::string printed(const char* format, Value value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format, value);
  return text.data();
}

template <size_t Size>
std::string words(const Text<Size>& text) {
  return std::string(text.view());
}

std::string counted(uint64_t count, const char* noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::string size_text(double bytes) {
  constexpr std::array kUnits{" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  const auto* unit = kUnits.begin();
  for (; bytes >= 1024 && unit + 1 != kUnits.end(); ++unit) bytes /= 1024;
  return printed(unit == kUnits.begin() ? "%.0f" : "%.1f", bytes) + *unit;
}

std::string traffic_text(const Traffic& traffic, const char* noun) {
  return counted(traffic.operations, noun) + " (" + size_text(static_cast<double>(traffic.bytes)) + ')';
}

std::string totals_text(const Totals& totals, const Rate& rate, SummaryStyle style) {
  std::string text;
  for (const auto& [traffic, noun] :
       {std::pair{totals.sends, "send"}, std::pair{totals.writes, "write"}, std::pair{totals.reads, "read"},
        std::pair{totals.receives, "receive"}}) {
    if (traffic.operations != 0) text += (text.empty() ? "" : ", ") + traffic_text(traffic, noun);
  }
  if (text.empty()) return "no traffic";
  if (style.rates) text += printed("; now %.0f a second, ", rate.operations) + size_text(rate.bytes) + "/s";
  return text;
}

std::string state_and_path(const EndpointRecord& endpoint) {
  std::string text = words(endpoint.state);
  if (!endpoint.path.empty()) text += " over " + words(endpoint.path);
  if (!endpoint.no_better_path.empty()) text += " (" + words(endpoint.no_better_path) + ')';
  return text;
}

void add_endpoint(Lines& lines, const EndpointRecord& endpoint, SummaryStyle style) {
  std::string head = endpoint.concern != Concern::None ? "  ! " : "    ";
  head += printed("endpoint %#" PRIx64, endpoint.handle);
  if (!endpoint.peer.empty())
    head += ", peer " + words(endpoint.peer) + " qualifier " + std::to_string(endpoint.qualifier);
  if (endpoint.peer_process != 0) head += " pid " + std::to_string(endpoint.peer_process);
  lines.push_back(head + ": " + (endpoint.waits_for.empty() ? "healthy" : words(endpoint.waits_for)));
  if (endpoint.waited_seconds >= kStuckAfter)
    lines.back() += printed(", for at least %.1f s", endpoint.waited_seconds);

  const std::string indent(8, ' ');
  lines.push_back(indent + state_and_path(endpoint));
  lines.push_back(indent + "so far: " + totals_text(endpoint.totals, endpoint.rate, style));
  lines.push_back(indent + "outstanding: " + traffic_text(endpoint.outstanding, "request"));
  if (!endpoint.oldest_request.empty()) lines.back() += ", oldest: " + words(endpoint.oldest_request);
  lines.back() += "; " + counted(endpoint.receives_posted, "receive") + " posted; " +
                  counted(endpoint.completions_unread, "completion") + " unread";
}

std::string folded(std::span<const EndpointRecord* const> group, SummaryStyle style) {
  Totals totals;
  Rate rate;
  for (const EndpointRecord* const endpoint : group) {
    totals += endpoint->totals;
    rate = {rate.operations + endpoint->rate.operations, rate.bytes + endpoint->rate.bytes};
  }
  return state_and_path(*group.front()) + ": " + totals_text(totals, rate, style);
}

bool alike(const EndpointRecord& a, const EndpointRecord& b) {
  const auto traits = [](const EndpointRecord& of) {
    return std::array{of.waits_for.view(), of.state.view(), of.path.view(), of.no_better_path.view()};
  };
  return traits(a) == traits(b);
}

// In the order of their first members. The texts come from a short list, so there are few groups.
std::vector<Group> groups_of(const std::vector<EndpointRecord>& endpoints) {
  std::vector<Group> groups;
  for (const EndpointRecord& endpoint : endpoints) {
    const auto found =
        std::ranges::find_if(groups, [&](const Group& group) { return alike(*group[0], endpoint); });
    (found != groups.end() ? *found : groups.emplace_back()).push_back(&endpoint);
  }
  return groups;
}

void add_group(Lines& lines, const Group& group, SummaryStyle style) {
  const bool troubled = group.front()->concern != Concern::None;
  const size_t detailed = std::min(group.size(), style.every_endpoint ? SIZE_MAX
                                                 : troubled           ? kMostDetailed
                                                                      : 0);
  for (size_t i = 0; i < detailed; ++i) add_endpoint(lines, *group[i], style);
  const auto rest = std::span(group).subspan(detailed);
  if (rest.empty()) return;
  lines.push_back(troubled ? "  ! the same for " + counted(rest.size(), "more endpoint")
                           : "    " + counted(rest.size(), "healthy endpoint") + ", " + folded(rest, style));
}

}  // namespace

Lines summarise(const Report& report, SummaryStyle style) {
  const AdapterRecord& adapter = report.adapter;
  Lines lines{words(adapter.name) + ": " + words(adapter.provider) + " on " + words(adapter.device) +
              ", address " + words(adapter.address) + "; " + counted(adapter.endpoints, "endpoint") + ", " +
              counted(adapter.service_points, "service point") + ", " + counted(adapter.regions, "region")};
  if (adapter.failed != 0) lines.emplace_back("  ! the device has failed; close the adapter");
  if (adapter.requests_unanswered != 0) {
    lines.push_back("  ! the program has yet to accept or reject " +
                    counted(adapter.requests_unanswered, "connection request"));
  }
  for (const Group& group : groups_of(report.endpoints)) add_group(lines, group, style);
  lines.push_back("    in all: " + counted(adapter.connections_made, "connection") + " made, " +
                  std::to_string(adapter.connections_failed) + " failed; " +
                  totals_text(adapter.totals, adapter.rate, style));
  return lines;
}

}  // namespace dapl::status
