#include "test/verbs/stand_in.h"

#include <sys/eventfd.h>

#include <utility>

#include "test/support/check.h"
#include "test/support/patience.h"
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

int delayed_poll(ibv_cq* queue, int room, ibv_wc* completions) {
  const Locked state;
  if (queue == state->delayed_queue && state->empty_polls-- > 0) return 0;
  return state->real_poll(queue, room, completions);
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

// ibv_poll_cq is inline, so the context's table is the only way in.
void delay_completions(ibv_cq* queue, int polls) {
  const Locked state;
  auto& poll = queue->context->ops.poll_cq;
  if (poll != delayed_poll) state->real_poll = std::exchange(poll, delayed_poll);
  state->delayed_queue = queue;
  state->empty_polls = polls;
}

void hold_last_handshake_message() { Locked()->holds_establish = true; }

void release_last_handshake_message() {
  const Locked state;
  state->holds_establish = false;
  if (state->held == nullptr) support::fail("no handshake message is held");
  support::check_system_call(rdma_establish(std::exchange(state->held, nullptr)) == 0, "rdma_establish");
}

void reset() {
  const Locked state;
  state->calls_made.clear();
  state->failed_call.clear();
  state->doomed_call.clear();
  state->device = {};
  state->delayed_queue = nullptr;
  state->holds_establish = false;
  state->held = nullptr;
}

}  // namespace stand_in
