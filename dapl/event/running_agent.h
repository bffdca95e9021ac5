// A proxy agent runs on the event thread without the adapter's lock, so that it can call the library.
// These let a call that frees or re-points an object wait until an agent for it has returned.
#pragma once

#include <dat2/udat.h>

namespace dapl {

// Marks an agent as running. Make it before releasing the lock.
class RunningAgent {
 public:
  RunningAgent(DAT_HANDLE adapter, DAT_HANDLE cno, DAT_HANDLE evd);
  ~RunningAgent();
  RunningAgent(const RunningAgent&) = delete;
  RunningAgent& operator=(const RunningAgent&) = delete;
};

// Call with no lock held. Returns at once inside the agent itself.
void await_agent_of(DAT_HANDLE handle);

}  // namespace dapl
