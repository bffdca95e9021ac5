#include "dapl/event/proxy_agent.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <thread>
#include <utility>

#include "dapl/base/log.h"
#include "dapl/base/process_state.h"
#include "dapl/loop/schedule.h"
#include "dapl/object/handle.h"

namespace dapl {
namespace {

struct Agents {
  List<ProxyAgent> due;

  // The call that is running.
  std::array<DAT_HANDLE, 3> concerns{};
  std::thread::id thread;
  uint64_t finished = 0;
  std::condition_variable changed;

  // Not destroyed first: it may count sleepers that the child does not have.
  void forget_parent() { new (this) Agents; }
};

}  // namespace

DAT_OS_WAIT_PROXY_AGENT ProxyAgent::get() const {
  const ProcessState<Agents> agents;
  return agent_;
}

void ProxyAgent::set(DAT_OS_WAIT_PROXY_AGENT agent) noexcept {
  const ProcessState<Agents> agents;
  unlink();
  agent_ = agent;
}

bool ProxyAgent::update(DAT_EVD_HANDLE evd, uint64_t triggers) noexcept {
  {
    const ProcessState<Agents> agents;
    if (agent_.proxy_agent_func == nullptr) return false;
    evd_ = evd;
    triggers_ = triggers;
    const bool due = evd != DAT_HANDLE_NULL && triggers != triggers_at_call_;
    if (!due) unlink();
    if (!due || is_linked()) return true;
    agents->due.push_back(*this);
  }
  call_on_event_thread<call_next>();
  return true;
}

// One at a time, so that agents take turns with the event thread's other work.
void ProxyAgent::call_next() {
  ProcessState<Agents> agents;
  if (agents->due.empty()) return;
  ProxyAgent& next = agents->due.front();
  agents->due.pop_front();
  const bool more = !agents->due.empty();
  const bool closing = Slot::live_tag(next.cno_) == Slot::kFree;
  const DAT_OS_WAIT_PROXY_AGENT agent = std::exchange(next.agent_, {});
  next.triggers_at_call_ = next.triggers_;
  agents->concerns = {next.adapter_, next.cno_, next.evd_};
  agents->thread = std::this_thread::get_id();

  agents.unlocked([&, evd = next.evd_] {
    if (more) call_on_event_thread<call_next>();
    try {
      if (!closing) agent.proxy_agent_func(agent.instance_data, evd);
    } catch (const std::exception& error) {
      log(Log::Error, "a proxy agent threw an exception: %s", cause_of(error).data());
    }
  });

  agents->concerns = {};
  ++agents->finished;
  agents->changed.notify_all();
}

void await_agent_of(DAT_HANDLE handle) {
  ProcessState<Agents> agents;
  if (std::ranges::count(agents->concerns, handle) == 0) return;
  if (agents->thread == std::this_thread::get_id()) return;
  const uint64_t finished = agents->finished;
  agents->changed.wait(agents.hold(), [&] { return agents->finished != finished; });
}

}  // namespace dapl
