#include "dapl/event/cno.h"

#include "dapl/adapter/adapter.h"
#include "dapl/event/evd.h"
#include "dapl/object/arguments.h"

namespace dapl {

Cno::Cno(Adapter& adapter)
    : Object(adapter, kType, this),
      agent_(adapter.handle(), handle()),
      publish_(lane(), [this] { publish(); }) {}

Cno::~Cno() {
  retire();
  const Guard guard(lane());
  release_waiters_if_unattached();
}

void Cno::create(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* handle) {
  require_argument(handle != nullptr, 3);
  auto* cno = new Cno(adapter);
  cno->modify_agent(agent);
  *handle = cno->handle();
}

void Cno::create_with_descriptor(Adapter& adapter, DAT_FD* descriptor, DAT_CNO_HANDLE* handle) {
  require_argument(descriptor != nullptr, 2);
  require_argument(handle != nullptr, 3);
  std::unique_ptr<Cno> cno(new Cno(adapter));
  *descriptor = cno->descriptor_.emplace().descriptor();
  *handle = cno.release()->handle();
}

void Cno::query(DAT_CNO_PARAM_MASK /*mask*/, DAT_CNO_PARAM* parameters) {
  // DAT_CNO_FIELD_ALL is a bit of its own, not the sum of the others.
  require_argument(parameters != nullptr, 3);
  *parameters = {.ia_handle = adapter().consumer_handle(), .proxy_type = DAT_PROXY_TYPE_NONE};
  if (descriptor_) {
    parameters->proxy_type = DAT_PROXY_TYPE_FD;
    parameters->proxy.fd = descriptor_->descriptor();
  } else if (const DAT_OS_WAIT_PROXY_AGENT agent = agent_.get(); agent.proxy_agent_func != nullptr) {
    parameters->proxy_type = DAT_PROXY_TYPE_AGENT;
    parameters->proxy.agent = agent;
  }
}

void Cno::modify_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
  const Guard guard(lane());
  agent_.set(agent);
  may_have_agent_ = true;
  publish_.schedule();
}

void Cno::free() {
  require_unused(DAT_INVALID_STATE_CNO_IN_USE);
  {
    const Guard guard(lane());
    require(waiters_.empty(), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
  }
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

DAT_RETURN Cno::wait(Guard& guard, int cancel_state, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  require_argument(evd != nullptr, 3);
  *evd = DAT_HANDLE_NULL;
  Waiter waiter(guard, adapter().loop(), timeout, cancel_state, Waiter::Signals::Ignored);
  waiters_.push_back(waiter);
  while (triggered_.empty()) {
    if (!polled_.empty()) {
      polled_.front().poller().prepare_for_cno_wait();
      polled_.pop_front();
      continue;
    }
    if (timeout == 0) break;
    const Waiter::Outcome outcome = waiter.sleep();
    if (waiter.aborted()) return failure(DAT_ABORT);
    if (outcome == Waiter::Outcome::TimedOut) break;
  }
  return take_trigger(evd);
}

void Cno::detach(Evd& evd) noexcept {
  withdraw(evd);
  evd.ListHook<PolledSinceCnoWait>::unlink();
  --attached_;
}

void Cno::release_waiters_if_unattached() noexcept {
  while (attached_ == 0 && !waiters_.empty()) waiters_.front().abort();
}

void Cno::note_polled(Evd& evd) noexcept {
  if (!evd.ListHook<PolledSinceCnoWait>::is_linked()) polled_.push_back(evd);
}

void Cno::trigger(Evd& evd) noexcept {
  assert(lane().held());
  if (!evd.ListHook<TriggeredCno>::is_linked()) triggered_.push_back(evd);
  ++triggers_;
  if (descriptor_ || may_have_agent_ || !waiters_.empty()) publish_.schedule();
}

void Cno::withdraw(Evd& evd) noexcept {
  if (!evd.ListHook<TriggeredCno>::is_linked()) return;
  evd.ListHook<TriggeredCno>::unlink();
  // An agent is told of one EVD in each call, so those that remain trigger it again.
  if (!triggered_.empty()) ++triggers_;
  if (descriptor_set_ || may_have_agent_) publish_.schedule();
}

void Cno::publish() noexcept {
  const bool triggered = !triggered_.empty();
  if (descriptor_ && std::exchange(descriptor_set_, triggered) != triggered) {
    triggered ? descriptor_->set() : descriptor_->clear();
  }
  if (may_have_agent_)
    may_have_agent_ = agent_.update(triggered ? triggered_.back().handle() : DAT_HANDLE_NULL, triggers_);
  if (!triggered) return;
  for (Waiter& waiter : waiters_) waiter.wake();
}

}  // namespace dapl
