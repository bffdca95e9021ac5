#include "test/verbs/stand_in.h"

#include <sys/eventfd.h>

#include <utility>

#include "test/support/check.h"
#include "test/support/timing.h"
#include "test/verbs/stand_in_state.h"

namespace stand_in {
namespace {

void raise_and_wait(ibv_context* context, const ibv_async_event& event) {
  {
    const Locked state;
    state->raised_on = context;
    state->raised = event;
    eventfd_write(state->companions.at(context->async_fd), 1);
  }
  const bool acknowledged = support::eventually([] {
    const Locked state;
    return !state->raised && state->unacknowledged == nullptr;
  });
  if (!acknowledged)
    support::fail(std::string(ibv_event_type_str(event.event_type)) + " was not acknowledged");
}

}  // namespace

// Never destroyed: an event thread may outlive main.
State& Locked::state() {
  static auto* const instance = new State;
  return *instance;
}

void fail_next(const std::string& call, int error, int passes) {
  const Locked state;
  state->passes = passes;
  state->doomed_call = call;
  state->doomed_error = error;
  state->failed_call.clear();
}

std::set<std::string> calls_made() { return Locked()->calls_made; }

std::string failed_call() { return Locked()->failed_call; }

std::map<std::string, int> live_objects() {
  std::map<std::string, int> live = Locked()->live;
  std::erase_if(live, [](const auto& kind) { return kind.second == 0; });
  return live;
}

void hold_next(const std::string& call) { Locked()->call_to_hold = call; }

Hold::Hold() {
  if (!support::eventually([] { return Locked()->holding.load(); }))
    support::fail("the call to hold was not made");
}

Hold::~Hold() { Locked()->holding = false; }

int signalled_requests() { return Locked()->signalled_requests; }
ibv_qp_cap last_capacity() { return Locked()->last_capacity; }
int last_completion_vector() { return Locked()->last_completion_vector; }
std::vector<uint32_t> ece_options_set() { return Locked()->ece_options_set; }

void pretend(const Device& device) { Locked()->device = device; }

std::vector<ibv_qp*> queue_pairs() { return Locked()->queue_pairs; }
std::vector<ibv_srq*> shared_queues() { return Locked()->shared_queues; }

void raise(ibv_event_type type, ibv_qp* queue_pair) {
  raise_and_wait(queue_pair->context, {.element = {.qp = queue_pair}, .event_type = type});
}

void raise(ibv_event_type type, ibv_cq* queue) {
  raise_and_wait(queue->context, {.element = {.cq = queue}, .event_type = type});
}

void raise(ibv_event_type type, ibv_srq* queue) {
  raise_and_wait(queue->context, {.element = {.srq = queue}, .event_type = type});
}

void raise(ibv_event_type type, ibv_context* context, int port) {
  raise_and_wait(context, {.element = {.port_num = port}, .event_type = type});
}

void delay_completions(ibv_cq* queue, int polls) {
  const Locked state;
  state->delayed_queue = queue;
  state->empty_polls = polls;
}

void hold_last_handshake_message() { Locked()->holds_establish = true; }

void release_last_handshake_message() {
  const Locked state;
  state->holds_establish = false;
  if (state->held == nullptr) support::fail("no handshake message is held");
  support::check_system_call(establish(std::exchange(state->held, nullptr)) == 0, "rdma_establish");
}

void reset() {
  const Locked state;
  state->calls_made.clear();
  state->failed_call.clear();
  state->doomed_call.clear();
  state->call_to_hold.clear();
  state->ece_options_set.clear();
  state->device = {};
  state->delayed_queue = nullptr;
  state->holds_establish = false;
  state->held = nullptr;
}

}  // namespace stand_in
