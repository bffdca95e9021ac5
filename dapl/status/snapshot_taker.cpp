#include "dapl/status/snapshot_taker.h"

#include <algorithm>
#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/evd.h"

namespace dapl {
namespace {

constexpr int kObjectsAtOnce = 32;

uint64_t number_of(DAT_HANDLE handle) { return reinterpret_cast<uintptr_t>(handle); }

status::Totals totals_of(const Adapter::EndpointCounters& counters) {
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

// With the totals of the freed endpoints alone.
status::AdapterRecord adapter_record(Adapter& adapter) {
  const ConnectionManager& manager = adapter.manager();
  const AdapterCounters& counters = adapter.counters();
  status::AdapterRecord record{
      .process = this_process(),
      .failed = adapter.failed() ? 1U : 0U,
      .regions = adapter.directory().lmr_by_local_key.size(),
      .service_points = adapter.directory().service_point_by_qualifier.size(),
      .requests_unanswered = adapter.objects(DAT_HANDLE_TYPE_CR).size(),
      .connections_made = counters[DCNT_IA_CM_ACTIVE_EST] + counters[DCNT_IA_CM_PASSIVE_EST],
      .connections_failed = counters[DCNT_IA_CM_ERR] + counters[DCNT_IA_CM_ERR_TIMEOUT],
      .totals = totals_of(adapter.freed_endpoint_counters())};
  record.progress = record.connections_made + record.totals.all().operations;
  record.name.assign(adapter.name());
  record.provider.assign(manager.info().provider_name);
  record.device.assign(adapter.device().info().device_name);
  record.address.assign(manager.describe(manager.info().address).data());
  return record;
}

status::EvdRecord evd_record(Evd& evd) {
  const Guard guard(evd.lane());
  const Evd::Counters& counters = evd.counters();
  return {.handle = number_of(evd.handle()),
          .calls = counters[DCNT_EVD_DEQUEUE] + counters[DCNT_EVD_WAIT],
          .streams = evd.streams(),
          .awaited = evd.awaited() ? 1U : 0U};
}

void add_peer(status::EndpointRecord& record, Endpoint& endpoint) {
  EndpointConnection& connection = endpoint.connection();
  if (connection.began() == Clock::time_point()) return;
  record.peer.assign(endpoint.adapter().manager().describe(connection.remote_address()).data());
  record.peer_process = connection.peer_process();
  record.qualifier = connection.qualifier();
  record.active = connection.active();
  record.active_port = connection.active_port();
  record.stall_reason.assign(connection.stage());
  record.handshake_nanoseconds = std::chrono::nanoseconds(Clock::now() - connection.began()).count();
}

void add_state(status::EndpointRecord& record, Endpoint& endpoint) {
  const EndpointConnection& connection = endpoint.connection();
  const ConnectionState state = connection.state();
  record.state.assign(name_of(state));
  if (state == ConnectionState::Connecting || state == ConnectionState::Accepting) {
    record.phase = status::Phase::Handshake;
  } else if (state == ConnectionState::Connected || state == ConnectionState::Draining) {
    record.phase = status::Phase::Connected;
    const Diagnosis diagnosis = endpoint.queue_pair()->diagnose();
    record.bytes_moved = endpoint.queue_pair()->bytes_moved();
    record.path.assign(diagnosis.path);
    record.no_better_path.assign(diagnosis.no_better_path);
    record.stall_reason.assign(diagnosis.stall_reason != nullptr ? diagnosis.stall_reason : "");
    record.refused = diagnosis.refused;
    record.lacks_receive = diagnosis.lacks_receive;
  } else if (state == ConnectionState::Disconnected) {
    record.phase = status::Phase::Ended;
    record.closing_event = connection.closing_event();
    record.peer_vanished = connection.peer_vanished();
  }
}

void add_operations(status::EndpointRecord& record, Endpoint& endpoint) {
  const Adapter::EndpointCounters& counters = endpoint.counters();
  record.totals = totals_of(counters);
  record.messages_sent = counters[DCNT_EP_POST_SEND] + counters[DCNT_EP_POST_WRITE_IMM];
  // The bound keeps the hold of the lane short. In a deeper queue, the bytes are those of its oldest
  // requests.
  constexpr uint32_t kMostSurveyed = 1024;
  const OperationQueue::Totals requests = endpoint.requests().survey(kMostSurveyed);
  record.outstanding = {endpoint.requests().posted(), requests.bytes};
  record.awaits_completion = requests.count != requests.suppressed || requests.count == kMostSurveyed;
  if (requests.count != 0) {
    const uint8_t oldest = endpoint.requests().oldest().kind;
    record.oldest_request.assign(operation_name(oldest));
    record.oldest_is_message = oldest == DAT_DTO_SEND || oldest == DAT_IB_DTO_RDMA_WRITE_IMMED;
  }
  record.receives_posted = endpoint.receives_posted();
  for (const auto& [evd, unread] : endpoint.unread_completions()) {
    // A waiter may be asking for more than there are.
    if (unread != 0 && !evd->awaited()) record.completions_unread += unread;
  }
}

status::EndpointRecord endpoint_record(Endpoint& endpoint) {
  status::EndpointRecord record{.handle = number_of(endpoint.handle()),
                                .request_evd = number_of(endpoint.configuration().request_evd.handle()),
                                .receive_evd = number_of(endpoint.configuration().receive_evd.handle())};
  add_peer(record, endpoint);
  const Guard guard(endpoint.lane());
  add_state(record, endpoint);
  add_operations(record, endpoint);
  return record;
}

}  // namespace

SnapshotTaker::SnapshotTaker(Adapter& adapter) : adapter_(adapter), snapshot_{adapter_record(adapter)} {
  for (const DAT_HANDLE_TYPE type : {Evd::kType, Endpoint::kType}) {
    for (const Object& object : adapter.objects(type)) remaining_.push_back(object.handle());
  }
  std::ranges::reverse(remaining_);
}

bool SnapshotTaker::take_some() {
  for (int i = 0; i < kObjectsAtOnce && !remaining_.empty(); ++i, remaining_.pop_back()) {
    if (Evd* const evd = adapter_.find<Evd>(remaining_.back())) {
      snapshot_.evds.push_back(evd_record(*evd));
    } else if (Endpoint* const endpoint = adapter_.find<Endpoint>(remaining_.back())) {
      const status::EndpointRecord& record = snapshot_.endpoints.emplace_back(endpoint_record(*endpoint));
      snapshot_.adapter.totals += record.totals;
      snapshot_.adapter.progress += record.progress();
    }
  }
  snapshot_.adapter.evds = snapshot_.evds.size();
  snapshot_.adapter.endpoints = snapshot_.endpoints.size();
  return remaining_.empty();
}

void log_totals(Adapter& adapter) noexcept {
  status::AdapterRecord record = adapter_record(adapter);
  for (Object& endpoint : adapter.objects(Endpoint::kType)) {
    const Guard guard(endpoint.lane());
    record.totals += totals_of(static_cast<Endpoint&>(endpoint).counters());
  }
  const auto text = [](const status::Traffic& traffic) {
    return formatted("%" PRIu64 " (%" PRIu64 " bytes)", traffic.operations, traffic.bytes);
  };
  log_always("%s: connections made %" PRIu64 ", failed %" PRIu64
             "; sends %s, writes %s, reads %s, receives %s",
             adapter.name(), record.connections_made, record.connections_failed,
             text(record.totals.sends).data(), text(record.totals.writes).data(),
             text(record.totals.reads).data(), text(record.totals.receives).data());
}

}  // namespace dapl
