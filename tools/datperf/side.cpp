#include "tools/datperf/side.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace datperf {
namespace {

constexpr DAT_TIMEOUT kSecond = 1'000'000;

size_t aligned_size(size_t size) {
  return (size + Adapter::kAlignment - 1) / Adapter::kAlignment * Adapter::kAlignment;
}

uint64_t request_depth_of(const Plan& plan) { return plan.window + Side::kBatch; }
uint64_t receive_depth_of(const Plan& plan) { return 2 * plan.window + Side::kBatch; }

const char* describe(DAT_EVENT_NUMBER event) {
  switch (event) {
    case DAT_CONNECTION_EVENT_PEER_REJECTED:
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED: return "rejected";
    case DAT_CONNECTION_EVENT_TIMED_OUT: return "timed out";
    case DAT_CONNECTION_EVENT_UNREACHABLE: return "the server's adapter is unreachable";
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR: return "the client gave up";
    case DAT_CONNECTION_EVENT_DISCONNECTED:
    case DAT_CONNECTION_EVENT_BROKEN: return "a connection was lost";
    default: return "unexpected event";
  }
}

}  // namespace

Side::Side(const std::string& adapter, Role role, const Plan& plan, const Control& control)
    : role_(role),
      plan_(plan),
      control_(control),
      slot_size_(aligned_size(plan.max_size)),
      adapter_(adapter, 2 * kSlots * slot_size_, plan.atomics != 0),
      receive_evd_(adapter_.create_evd(receive_depth_of(plan), DAT_EVD_DTO_FLAG)),
      request_evd_(adapter_.create_evd(request_depth_of(plan), DAT_EVD_DTO_FLAG)),
      connection_evd_(adapter_.create_evd(2 * kBatch, DAT_EVD_CONNECTION_FLAG)),
      arrival_evd_(adapter_.create_evd(2 * kBatch, DAT_EVD_CR_FLAG)) {
  endpoints_.reserve(1 + plan.connections);
}

void Side::establish() {
  peer_ = control_.exchange(Contact{.qualifier = is_client() ? 0 : adapter_.listen(arrival_evd_),
                                    .buffer = reinterpret_cast<uintptr_t>(adapter_.buffer()),
                                    .key = adapter_.remote_key()});
  if (is_client()) {
    control_.receive_bytes(&peer_address_, sizeof peer_address_);
  } else {
    const DAT_IA_ADDRESS_PTR own = adapter_.address();
    sockaddr_in6 address{};
    std::memcpy(&address, own, own->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof address);
    control_.send_bytes(&address, sizeof address);
  }
  connect(1, receive_depth_of(plan_), request_depth_of(plan_));
}

// A software adapter's own thread carries out the peer's transfers. Any call on the endpoint shows
// ThreadSanitizer an order that passes through the other process.
void Side::barrier() const {
  DAT_HANDLE_TYPE type{};
  check(dat_get_handle_type(ep(), &type), "dat_get_handle_type");
  control_.barrier();
  check(dat_get_handle_type(ep(), &type), "dat_get_handle_type");
}

void Side::finish() {
  end_idle_connections();
  disconnect(1);
}

void Side::make_idle_connections(uint64_t count) {
  for (uint64_t done = 0; done < count; done += kBatch)
    connect(std::min(kBatch, count - done), kBatch, kBatch);
}

// Requests of one batch may arrive in any order, so both ends must undo exactly the batches they made.
void Side::end_idle_connections() {
  for (uint64_t left = idle_connections().size(); left > 0; left = idle_connections().size()) {
    disconnect((left - 1) % kBatch + 1);
  }
}

Request Side::request(Operation operation, size_t size, size_t slot) const {
  const bool inward = operation == Operation::Read || is_atomic(operation);
  const DAT_LMR_TRIPLET local = inward ? incoming(size, slot) : outgoing(size, slot);
  const uint64_t remote = peer_.buffer + (inward ? slot : kSlots + slot) * slot_size_;
  return {ep(), operation, local, {remote, local.segment_length, static_cast<DAT_RMR_CONTEXT>(peer_.key)}};
}

void Side::connect(uint64_t count, uint64_t receive_depth, uint64_t request_depth) {
  for (uint64_t i = 0; i < count; ++i) {
    DAT_EP_HANDLE ep =
        adapter_.create_endpoint(receive_evd_, request_evd_, connection_evd_, receive_depth, request_depth);
    endpoints_.push_back(ep);
    if (is_client()) {
      check(dat_ep_connect(ep, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&peer_address_), peer_.qualifier,
                           DAT_TIMEOUT_INFINITE, 0, nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
            "dat_ep_connect");
    } else {
      const DAT_EVENT arrival = await_event(arrival_evd_, DAT_CONNECTION_REQUEST_EVENT, "listening");
      check(dat_cr_accept(arrival.event_data.cr_arrival_event_data.cr_handle, ep, 0, nullptr),
            "dat_cr_accept");
    }
  }
  for (uint64_t i = 0; i < count; ++i) {
    await_event(connection_evd_, DAT_CONNECTION_EVENT_ESTABLISHED, "connecting");
  }
  control_.barrier();
}

// Ends the newest connections.
void Side::disconnect(uint64_t count) {
  const auto ending = std::span(endpoints_).last(count);
  if (is_client()) {
    for (DAT_EP_HANDLE ep : ending)
      check(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
  }
  for (uint64_t i = 0; i < count; ++i) {
    await_event(connection_evd_, DAT_CONNECTION_EVENT_DISCONNECTED, "disconnecting");
  }
  for (DAT_EP_HANDLE ep : ending) check(dat_ep_free(ep), "dat_ep_free");
  endpoints_.resize(endpoints_.size() - count);
  control_.barrier();
}

void Side::block(DAT_EVD_HANDLE evd, DAT_EVENT& event) const {
  DAT_COUNT more = 0;
  for (Patience waiting = patience();; waiting.check()) {
    const DAT_RETURN status = dat_evd_wait(evd, kSecond, 1, &event, &more);
    if (DAT_GET_TYPE(status) != DAT_TIMEOUT_EXPIRED && DAT_GET_TYPE(status) != DAT_INTERRUPTED_CALL) {
      return check(status, "dat_evd_wait");
    }
  }
}

DAT_EVENT Side::await_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, const char* action) const {
  DAT_EVENT event;
  block(evd, event);
  if (event.event_number == expected) return event;
  if (control_.peer_has_closed()) throw PeerStopped();
  throw std::runtime_error(fmt::format("{}: {} (event {:#x})", action, describe(event.event_number),
                                       static_cast<unsigned>(event.event_number)));
}

void Side::throw_failed_transfer(DAT_DTO_COMPLETION_STATUS status) const {
  if (control_.peer_has_closed()) throw PeerStopped();
  if (status == DAT_DTO_ERR_FLUSHED) throw std::runtime_error("the connection was lost during a transfer");
  throw std::runtime_error(fmt::format("a transfer failed with DTO status {}", static_cast<int>(status)));
}

void Side::throw_wrong_size(uint64_t size, uint64_t expected) {
  throw std::runtime_error(fmt::format("received {} bytes where {} were sent", size, expected));
}

}  // namespace datperf
