#include "dapl/event/cno.h"

#include "dapl/adapter/adapter.h"
#include "dapl/event/evd.h"
#include "dapl/event/running_agent.h"
#include "dapl/object/arguments.h"

namespace dapl {

Cno::Cno(Adapter& adapter)
    : Object(adapter, kType, this),
      publish_(adapter.lock(), [this] { publish(); }),
      agent_call_(adapter.loop(), [this] { run_agent(); }) {}

Cno::~Cno() { release_waiters_if_unattached(); }

void Cno::create(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* handle) {
  require_argument(handle != nullptr, 3);
  auto* cno = new Cno(adapter);
  cno->agent_ = agent;
  *handle = cno->handle();
}

void Cno::create_with_descriptor(Adapter& adapter, DAT_FD* descriptor, DAT_CNO_HANDLE* handle) {
  require_argument(descriptor != nullptr, 2);
  require_argument(handle != nullptr, 3);
  std::unique_ptr<Cno> cno(new Cno(adapter));
  *descriptor = cno->doorbell_.emplace().descriptor();
  *handle = cno.release()->handle();
}

void Cno::query(DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* parameters) {
  // DAT_CNO_FIELD_ALL is a bit of its own, not the sum of the others.
  require_query(mask, DAT_CNO_FIELD_PROXY | DAT_CNO_FIELD_ALL, parameters);
  *parameters = {.ia_handle = adapter().consumer_handle(), .proxy_type = DAT_PROXY_TYPE_NONE};
  if (doorbell_) {
    parameters->proxy_type = DAT_PROXY_TYPE_FD;
    parameters->proxy.fd = doorbell_->descriptor();
  } else if (agent_.proxy_agent_func != nullptr) {
    parameters->proxy_type = DAT_PROXY_TYPE_AGENT;
    parameters->proxy.agent = agent_;
  }
}

void Cno::modify_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
  agent_ = agent;
  publish_.schedule();
}

void Cno::free() {
  require_unused(DAT_INVALID_STATE_CNO_IN_USE);
  require(waiters_.empty(), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
  delete this;
}

DAT_RETURN Cno::take_trigger(DAT_EVD_HANDLE* evd) {
  require_argument(evd != nullptr, 2);
  *evd = DAT_HANDLE_NULL;
  if (triggered_.empty()) return DAT_QUEUE_EMPTY;  // without the error class, as consumers compare it
  *evd = triggered_.front().handle();
  withdraw(triggered_.front());
  return DAT_SUCCESS;
}

DAT_RETURN Cno::wait(int cancel_state, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  require_argument(evd != nullptr, 3);
  *evd = DAT_HANDLE_NULL;
  Waiter waiter(adapter().loop(), timeout, cancel_state);
  waiters_.push_back(waiter);
  while (triggered_.empty()) {
    for (Evd& source : attached_) source.hand_over();
    if (!triggered_.empty() || timeout == 0) break;
    const Waiter::Outcome outcome = waiter.sleep();
    if (waiter.aborted()) return failure(DAT_ABORT);
    if (outcome == Waiter::Outcome::Interrupted) return failure(DAT_INTERRUPTED_CALL);
    if (outcome == Waiter::Outcome::TimedOut) break;
  }
  return take_trigger(evd);
}

void Cno::attach(Evd& evd) noexcept { attached_.push_back(evd); }

void Cno::detach(Evd& evd) noexcept {
  withdraw(evd);
  evd.ListHook<AttachedToCno>::unlink();
}

void Cno::release_waiters_if_unattached() noexcept {
  while (attached_.empty() && !waiters_.empty()) waiters_.front().abort();
}

void Cno::trigger(Evd& evd) noexcept {
  if (!evd.ListHook<TriggeredCno>::is_linked()) triggered_.push_back(evd);
  news_for_agent_ = true;
  publish_.schedule();
}

void Cno::withdraw(Evd& evd) noexcept {
  if (!evd.ListHook<TriggeredCno>::is_linked()) return;
  evd.ListHook<TriggeredCno>::unlink();
  if (doorbell_rung_) publish_.schedule();
}

void Cno::publish() noexcept {
  const bool triggered = !triggered_.empty();
  if (doorbell_ && std::exchange(doorbell_rung_, triggered) != triggered) {
    triggered ? doorbell_->ring() : doorbell_->clear();
  }
  if (!triggered) return;
  for (Waiter& waiter : waiters_) waiter.wake();
  if (news_for_agent_ && agent_.proxy_agent_func != nullptr && !agent_call_.running()) agent_call_.start({});
}

void Cno::run_agent() {
  const bool closing = adapter().find<Cno>(handle()) == nullptr;
  if (closing || triggered_.empty() || agent_.proxy_agent_func == nullptr) return;
  news_for_agent_ = false;
  const DAT_OS_WAIT_PROXY_AGENT agent = std::exchange(agent_, {});  // an agent fires once
  DAT_EVD_HANDLE evd = triggered_.back().handle();
  const RunningAgent running(adapter().handle(), handle(), evd);
  // The agent may free this CNO or close the adapter.
  const Unlocked unlocked(adapter().lock());
  agent.proxy_agent_func(agent.instance_data, evd);
}

}  // namespace dapl
