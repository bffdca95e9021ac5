#include "tools/datinfo/process/assessment.h"

#include <dat2/udat.h>

#include <algorithm>
#include <utility>

namespace datinfo {
namespace {

using dapl::status::EndpointRecord;
using dapl::status::EvdRecord;
using dapl::status::Phase;
using dapl::status::Traffic;

double in_seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }
double from_nanoseconds(uint64_t count) { return static_cast<double>(count) / 1e9; }

// A consumer can reset its counters, so they may go down.
Rate rate_of(const Traffic& now, const Traffic& before, double seconds) {
  if (now.operations < before.operations || now.bytes < before.bytes) return {};
  return {static_cast<double>(now.operations - before.operations) / seconds,
          static_cast<double>(now.bytes - before.bytes) / seconds};
}

const char* failure_of(const EndpointRecord& endpoint) {
  if (endpoint.phase != Phase::Ended) return nullptr;
  if (endpoint.peer_vanished != 0) return "the peer went away without a disconnect";
  switch (endpoint.closing_event) {
    case DAT_CONNECTION_EVENT_DISCONNECTED: return nullptr;
    case DAT_CONNECTION_EVENT_PEER_REJECTED: return "the peer rejected the connect";
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
      return "the connect found no listener, or its provider refused";
    case DAT_CONNECTION_EVENT_UNREACHABLE: return "the connect found no way to the peer";
    case DAT_CONNECTION_EVENT_TIMED_OUT: return "the connect timed out";
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR: return "the accept failed";
    default: return "the connection broke; the log has the cause";
  }
}

// In seconds, each as far as has been seen; 0 if it does not apply.
struct Ages {
  double without_completion;
  double without_receive;
  double request_evd_unread;
  double receive_evd_unread;
};

void set_verdict(EndpointReport& endpoint, Severity severity, std::string_view words, double seconds = 0) {
  endpoint.severity = severity;
  endpoint.waits_for = words;
  endpoint.waited_seconds = seconds;
}

// The likeliest cause comes first, since one trouble brings on the others.
void judge_endpoint(EndpointReport& endpoint, const Ages& ages, bool peer_is_stopped) {
  if (const char* const failure = failure_of(endpoint))
    return set_verdict(endpoint, Severity::Failed, failure);
  if (endpoint.phase == Phase::Handshake) {
    const double age = from_nanoseconds(endpoint.handshake_nanoseconds);
    if (age >= kStuckAfter) set_verdict(endpoint, Severity::Stuck, endpoint.stall_reason.view(), age);
    return;
  }

  // A verbs device reports a suppressed request only together with a later one.
  const bool completion_is_due = ages.without_completion >= kStuckAfter &&
                                 (endpoint.awaits_completion != 0 || !endpoint.stall_reason.empty());
  const bool polled_for = ages.request_evd_unread == 0;
  endpoint.requests_stuck = completion_is_due && (polled_for || endpoint.refused != 0);
  if (peer_is_stopped)
    return set_verdict(endpoint, Severity::Stuck, "the peer is stopped", ages.without_completion);
  if (endpoint.requests_stuck) {
    const char* const guess = endpoint.oldest_is_message != 0
                                  ? "the peer has posted no receive, or does not answer"
                                  : "the peer does not answer";
    return set_verdict(endpoint, Severity::Stuck,
                       endpoint.stall_reason.empty() ? guess : endpoint.stall_reason.view(),
                       ages.without_completion);
  }
  if (ages.without_receive >= kStuckAfter) {
    return set_verdict(endpoint, Severity::Stuck, "the peer's message waits for this side to post a receive",
                       ages.without_receive);
  }
  const double unread = completion_is_due && endpoint.awaits_completion != 0
                            ? std::min(ages.request_evd_unread, ages.without_completion)
                        : endpoint.completions_unread != 0 && !endpoint.moving
                            ? std::max(ages.request_evd_unread, ages.receive_evd_unread)
                            : 0;
  if (unread >= kStuckAfter)
    return set_verdict(endpoint, Severity::Unread, "nobody is reading this endpoint's EVD", unread);
  if (endpoint.phase == Phase::Connected && !endpoint.moving && endpoint.receives_posted != 0 &&
      endpoint.receive_evd_is_read)
    set_verdict(endpoint, Severity::None, "a message from the peer is awaited");
}

bool has_stopped_peer(const EndpointRecord& endpoint, const dapl::ProcessIdentity& self,
                      std::unordered_map<int, bool>& stopped) {
  const dapl::ProcessIdentity& peer = endpoint.peer_process;
  if (endpoint.phase != Phase::Connected || !peer.known() || peer.host != self.host) return false;
  const auto [place, is_new] = stopped.try_emplace(peer.pid);
  if (is_new) place->second = is_stopped(peer.pid);
  return place->second;
}

bool is_for_transfers(const EvdRecord& evd) { return (evd.streams & DAT_EVD_DTO_FLAG) != 0; }

// An MPI library keeps a thread waiting for connection events even while the program computes, so only the
// EVDs for transfers count once there is a connection.
bool is_waiting(const ProcessReport& report) {
  if (report.evds_in_use.empty()) return false;
  return is_for_transfers(report.evds_in_use.front()) ||
         std::ranges::none_of(report.adapters, [](const AdapterReport& adapter) {
           return std::ranges::count(adapter.endpoint_reports, Phase::Connected, &EndpointRecord::phase) != 0;
         });
}

}  // namespace

Severity AdapterReport::severity() const {
  if (failed != 0) return Severity::Failed;
  const Severity of_endpoints = endpoint_reports.empty() ? Severity::None : endpoint_reports.front().severity;
  return std::max(of_endpoints, requests_unanswered != 0 ? Severity::Unread : Severity::None);
}

double Assessor::Watched::note(uint64_t now_value, TimePoint now) {
  if (std::exchange(value, now_value) != now_value || since == TimePoint()) since = now;
  return in_seconds(now - since);
}

AdapterReport Assessor::assess_adapter(const dapl::status::Snapshot& snapshot, TimePoint now,
                                       AdapterHistory& history, std::vector<EvdRecord>& evds_in_use) const {
  const double interval = in_seconds(now - last_time_);
  const double quiet = from_nanoseconds(snapshot.adapter.quiet_nanoseconds);
  AdapterHistory before = std::exchange(history, {.record = snapshot.adapter});
  AdapterReport report{snapshot.adapter};
  report.rate = rate_of(report.totals.all(), before.record.totals.all(), interval);
  report.requests_left_waiting = report.requests_unanswered != 0 && before.record.requests_unanswered != 0 &&
                                 report.progress == before.record.progress;

  std::unordered_map<uint64_t, double> unread_for;
  for (const EvdRecord& evd : snapshot.evds) {
    Watched& calls = history.evd_calls[evd.handle] = before.evd_calls[evd.handle];
    if (evd.awaited != 0 || evd.calls != calls.value) evds_in_use.push_back(evd);
    if (evd.awaited != 0) calls.since = now;
    unread_for[evd.handle] = calls.note(evd.calls, now);
  }

  std::unordered_map<int, bool> stopped;
  report.endpoint_reports.reserve(snapshot.endpoints.size());
  for (const EndpointRecord& record : snapshot.endpoints) {
    EndpointReport& endpoint = report.endpoint_reports.emplace_back(EndpointReport{record});
    EndpointHistory& past = history.endpoints[record.handle] = before.endpoints[record.handle];
    endpoint.rate = rate_of(record.totals.all(), std::exchange(past.traffic, record.totals.all()), interval);
    endpoint.moving = std::exchange(past.progress, record.progress()) != record.progress();

    // An earlier look may have found the whole adapter as it is now.
    const auto age_of = [&](Watched& watched, bool applies, uint64_t value) {
      const double seen = watched.note(applies ? value + 1 : 0, now);
      return applies && seen != 0 ? std::max(seen, quiet) : 0;
    };
    const Ages ages{.without_completion = age_of(past.requests, record.outstanding.operations != 0,
                                                 record.completed() + record.bytes_moved),
                    .without_receive = age_of(past.refused_message, record.lacks_receive != 0,
                                              record.totals.receives.operations),
                    .request_evd_unread = unread_for[record.request_evd],
                    .receive_evd_unread = unread_for[record.receive_evd]};
    endpoint.receive_evd_is_read = ages.receive_evd_unread == 0;
    judge_endpoint(endpoint, ages, has_stopped_peer(record, report.process, stopped));
  }
  std::ranges::stable_sort(report.endpoint_reports, std::greater(), [](const EndpointReport& endpoint) {
    return std::pair(endpoint.severity, endpoint.waited_seconds);
  });
  return report;
}

ProcessReport Assessor::assess(const Answer& answer) {
  ProcessReport report;
  bool moving = false;
  uint64_t quiet_nanoseconds = UINT64_MAX;
  std::erase_if(adapters_, [&](const auto& known) { return !answer.adapters.contains(known.first); });
  for (const auto& [socket, snapshot] : answer.adapters) {
    AdapterHistory& history = adapters_[socket];
    moving |= history.record.progress != snapshot.adapter.progress;
    quiet_nanoseconds = std::min(quiet_nanoseconds, snapshot.adapter.quiet_nanoseconds);
    report.adapters.push_back(assess_adapter(snapshot, answer.time, history, report.evds_in_use));
  }
  last_time_ = answer.time;

  std::ranges::stable_sort(report.adapters, std::greater(), &AdapterReport::severity);
  std::stable_partition(report.evds_in_use.begin(), report.evds_in_use.end(), is_for_transfers);
  report.activity = moving ? Activity::Moving : is_waiting(report) ? Activity::Waiting : Activity::NoCall;
  report.quiet_seconds = moving ? 0 : from_nanoseconds(quiet_nanoseconds);
  return report;
}

}  // namespace datinfo
