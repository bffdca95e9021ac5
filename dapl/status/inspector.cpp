#include "dapl/status/inspector.h"

#include "dapl/adapter/adapter.h"
#include "dapl/base/kernel_file.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/evd.h"

namespace dapl {
namespace {

using status::Concern;

double in_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

status::Totals totals_of(const Endpoint::Counters& counters) {
  const auto sum = [&](std::initializer_list<DAT_EP_COUNTERS> kinds) {
    status::Traffic traffic;
    for (const DAT_EP_COUNTERS kind : kinds) traffic += {counters[kind], counters[kind + 1]};
    return traffic;
  };
  const uint64_t atomics = counters[DCNT_EP_POST_CMP_SWAP] + counters[DCNT_EP_POST_FETCH_ADD];
  return {.sends = sum({DCNT_EP_POST_SEND, DCNT_EP_POST_SEND_UD}),
          .writes = sum({DCNT_EP_POST_WRITE, DCNT_EP_POST_WRITE_IMM}),
          .reads = sum({DCNT_EP_POST_READ}) += {atomics, atomics * sizeof(uint64_t)},
          .receives = sum({DCNT_EP_RECV, DCNT_EP_RECV_UD, DCNT_EP_RECV_IMM, DCNT_EP_RECV_RDMA_IMM})};
}

// A consumer can reset its counters, so they may go down.
status::Rate rate_of(const status::Traffic& now, const status::Traffic& before, double seconds) {
  if (now.operations < before.operations || now.bytes < before.bytes) return {};
  return {static_cast<double>(now.operations - before.operations) / seconds,
          static_cast<double>(now.bytes - before.bytes) / seconds};
}

bool is_stopped(pid_t process) {
  const KernelFile stat(formatted("/proc/%d/stat", process).data());
  const std::string_view after_name = stat.text().substr(stat.text().rfind(')') + 1);
  return after_name.starts_with(" T") || after_name.starts_with(" t");
}

const char* failure_text(DAT_EVENT_NUMBER closing_event) {
  switch (closing_event) {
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

struct Verdict {
  Concern concern = Concern::None;
  std::string_view waits_for;
  double seconds = 0;
};

// The likeliest cause comes first, since one trouble brings on the others.
Verdict judge(const Inspector::Sighting& sighting, const Inspector::Ages& ages) {
  const Diagnosis& diagnosis = sighting.diagnosis;
  if (sighting.state == ConnectionState::Connecting || sighting.state == ConnectionState::Accepting) {
    if (ages.handshake < status::kStuckAfter) return {};
    return {Concern::Stuck, sighting.record.waits_for.view(), ages.handshake};
  }
  if (const char* const failure = failure_text(sighting.closing_event)) return {Concern::Failed, failure};

  const bool stalled = ages.without_progress >= status::kStuckAfter;
  const double waited = stalled ? ages.oldest_request : 0;
  if (diagnosis.peer_process != 0 && is_stopped(diagnosis.peer_process))
    return {Concern::Stuck, "the peer is stopped", waited};
  if (stalled && diagnosis.obstacle != nullptr) return {Concern::Stuck, diagnosis.obstacle, waited};
  if (stalled && sighting.awaits_completion) {
    return {Concern::Stuck,
            sighting.oldest_is_send ? "the peer has posted no receive, or does not answer"
                                    : "the peer does not answer",
            waited};
  }
  if (diagnosis.lacks_receive && ages.without_receive >= status::kStuckAfter)
    return {Concern::Stuck, "the peer's message waits for this side to post a receive", ages.without_receive};
  if (sighting.record.completions_unread != 0 && ages.evd_unread >= status::kStuckAfter)
    return {Concern::Unread, "nobody is reading this endpoint's EVD", ages.evd_unread};
  return {};
}

}  // namespace

double Inspector::Observed::note(uint64_t now_value, Clock::time_point now) {
  if (std::exchange(value, now_value) != now_value || since == Clock::time_point()) since = now;
  return in_seconds(now - since);
}

Inspector::Ages Inspector::History::note(const Sighting& sighting, Clock::time_point now) {
  const status::EndpointRecord& record = sighting.record;
  const uint64_t received = record.totals.receives.operations;
  const uint64_t completed = record.totals.all().operations - received - record.outstanding.operations;
  const bool has_requests = record.outstanding.operations != 0;

  Ages ages{.handshake = in_seconds(now - sighting.began),
            .oldest_request = oldest_request.note(has_requests ? completed + 1 : 0, now),
            .without_progress = bytes_moved.note(sighting.bytes_moved, now),
            .without_receive = refused_message.note(sighting.diagnosis.lacks_receive ? received + 1 : 0, now),
            .evd_unread = evd_calls.note(sighting.evd_calls, now)};
  ages.without_progress = has_requests ? std::min(ages.without_progress, ages.oldest_request) : 0;
  if (const std::optional<Clock::time_point> last_sent = sighting.diagnosis.last_sent)
    ages.oldest_request = std::max(ages.oldest_request, in_seconds(now - *last_sent));
  return ages;
}

Inspector::Survey Inspector::begin() const {
  const ConnectionManager& manager = adapter_.manager();
  const AdapterCounters& counters = adapter_.counters();
  Survey survey{{.failed = adapter_.failed() ? 1U : 0U,
                 .regions = adapter_.directory().lmr_by_local_key.size(),
                 .service_points = adapter_.directory().service_point_by_qualifier.size(),
                 .requests_unanswered = adapter_.objects(DAT_HANDLE_TYPE_CR).size(),
                 .connections_made = counters[DCNT_IA_CM_ACTIVE_EST] + counters[DCNT_IA_CM_PASSIVE_EST],
                 .connections_failed = counters[DCNT_IA_CM_ERR] + counters[DCNT_IA_CM_ERR_TIMEOUT],
                 .totals = totals_of(adapter_.freed_endpoint_counters())}};
  survey.adapter.name.assign(adapter_.name());
  survey.adapter.provider.assign(manager.info().provider_name);
  survey.adapter.device.assign(adapter_.device().info().device_name);
  survey.adapter.address.assign(manager.describe(manager.info().address).data());

  survey.sightings.reserve(adapter_.objects(Endpoint::kType).size());
  for (Object& object : adapter_.objects(Endpoint::kType)) {
    EndpointConnection& connection = static_cast<Endpoint&>(object).connection();
    Sighting& sighting = survey.sightings.emplace_back(Sighting{.handle = object.handle()});
    sighting.record.handle = reinterpret_cast<uintptr_t>(object.handle());
    sighting.began = connection.began();
    if (sighting.began == Clock::time_point()) continue;
    sighting.record.peer.assign(manager.describe(connection.remote_address()).data());
    sighting.record.qualifier = connection.qualifier();
    sighting.record.waits_for.assign(connection.stage());
  }
  return survey;
}

void Inspector::look(Sighting& sighting, const Lane& lane) noexcept {
  assert(lane.held());
  const Slot& slot = *static_cast<const Slot*>(sighting.handle);
  if (slot.tag != Slot::tag_of(Endpoint::kType) || slot.lane.lock() != lane.lock()) return;
  auto& endpoint = *static_cast<Endpoint*>(slot.object);
  status::EndpointRecord& record = sighting.record;

  sighting.state = endpoint.connection().state();
  if (sighting.state == ConnectionState::Disconnected)
    sighting.closing_event = endpoint.connection().closing_event();
  if (sighting.state == ConnectionState::Connected || sighting.state == ConnectionState::Draining) {
    sighting.diagnosis = endpoint.queue_pair()->diagnose();
    sighting.bytes_moved = endpoint.queue_pair()->bytes_moved();
    record.path.assign(sighting.diagnosis.path);
    record.no_better_path.assign(sighting.diagnosis.no_better_path);
    record.peer_process = sighting.diagnosis.peer_process;
  }
  record.state.assign(name_of(sighting.state));
  record.totals = totals_of(endpoint.counters());

  const OperationQueue::Totals requests = endpoint.requests().survey(UINT32_MAX);
  record.outstanding = {requests.count, requests.bytes};
  sighting.awaits_completion = requests.count != requests.suppressed;
  if (requests.count != 0) {
    const uint8_t oldest = endpoint.requests().oldest().kind;
    record.oldest_request.assign(operation_name(oldest));
    sighting.oldest_is_send = oldest == DAT_DTO_SEND || oldest == DAT_IB_DTO_RDMA_WRITE_IMMED;
  }
  record.receives_posted = endpoint.receives_posted();

  for (const auto& [evd, unread] : endpoint.unread_completions()) {
    // A waiter may be asking for more than there are.
    if (unread == 0 || evd->poller().waiter() != nullptr) continue;
    record.completions_unread += unread;
    sighting.evd_calls += evd->counters()[DCNT_EVD_DEQUEUE] + evd->counters()[DCNT_EVD_WAIT] + 1;
  }
  sighting.complete = true;
}

status::Report Inspector::conclude(const Survey& survey) {
  const Clock::time_point now = Clock::now();
  const double interval = in_seconds(now - last_report_);
  status::Report report{survey.adapter};
  std::unordered_map<DAT_EP_HANDLE, History> histories;

  for (const Sighting& sighting : survey.sightings) {
    if (!sighting.complete) continue;
    status::EndpointRecord& record = report.endpoints.emplace_back(sighting.record);
    const status::Totals& totals = record.totals;
    History& history = histories[sighting.handle] = histories_[sighting.handle];
    record.rate = rate_of(totals.all(), std::exchange(history.traffic, totals.all()), interval);
    report.adapter.totals += totals;

    const Verdict verdict = judge(sighting, history.note(sighting, now));
    record.concern = verdict.concern;
    record.waits_for.assign(verdict.waits_for);
    record.waited_seconds = verdict.seconds;
  }

  std::ranges::stable_sort(report.endpoints, std::greater(), [](const status::EndpointRecord& record) {
    return std::pair(record.concern, record.waited_seconds);
  });
  report.adapter.endpoints = report.endpoints.size();
  const status::Traffic traffic = report.adapter.totals.all();
  report.adapter.rate = rate_of(traffic, std::exchange(last_traffic_, traffic), interval);
  histories_ = std::move(histories);
  last_report_ = now;
  return report;
}

}  // namespace dapl
