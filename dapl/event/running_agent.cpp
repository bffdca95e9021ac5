#include "dapl/event/running_agent.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdint>
#include <thread>

#include "dapl/base/process_state.h"

namespace dapl {
namespace {

struct Invocation {
  std::array<DAT_HANDLE, 3> concerns{};
  std::thread::id thread;
  uint64_t finished = 0;
  std::condition_variable changed;

  // Not destroyed first: it may count sleepers that the child does not have.
  void forget_parent() { new (this) Invocation; }
};

}  // namespace

RunningAgent::RunningAgent(DAT_HANDLE adapter, DAT_HANDLE cno, DAT_HANDLE evd) {
  const ProcessState<Invocation> invocation;
  invocation->concerns = {adapter, cno, evd};
  invocation->thread = std::this_thread::get_id();
}

RunningAgent::~RunningAgent() {
  const ProcessState<Invocation> invocation;
  invocation->concerns = {};
  ++invocation->finished;
  invocation->changed.notify_all();
}

void await_agent_of(DAT_HANDLE handle) {
  ProcessState<Invocation> invocation;
  if (std::ranges::count(invocation->concerns, handle) == 0) return;
  if (invocation->thread == std::this_thread::get_id()) return;
  const uint64_t finished = invocation->finished;
  invocation->changed.wait(invocation.hold(), [&] { return invocation->finished != finished; });
}

}  // namespace dapl
