#pragma once

#include <dat2/udat.h>

#include <cstdint>

#include "dapl/base/intrusive_list.h"

namespace dapl {

// The function that a consumer has asked a CNO to call, once, when it is triggered. It runs on the event
// thread with no lock held, so that it can call the library, even to free its CNO or close the adapter.
//
// One leaf mutex guards all agents.
class ProxyAgent : public ListHook<> {
 public:
  ProxyAgent(DAT_HANDLE adapter, DAT_HANDLE cno) : adapter_(adapter), cno_(cno) {}
  ~ProxyAgent() { set({}); }
  ProxyAgent(const ProxyAgent&) = delete;
  ProxyAgent& operator=(const ProxyAgent&) = delete;

  DAT_OS_WAIT_PROXY_AGENT get() const;
  // A call of the former agent that has not begun will not be made.
  void set(DAT_OS_WAIT_PROXY_AGENT agent) noexcept;

  // The CNO has been triggered `triggers` times, and `evd` is the latest that still does, if any. The agent
  // is due if some trigger is newer than its last call. False if there is no agent.
  bool update(DAT_EVD_HANDLE evd, uint64_t triggers) noexcept;

 private:
  static void call_next();

  const DAT_HANDLE adapter_;
  const DAT_HANDLE cno_;
  DAT_OS_WAIT_PROXY_AGENT agent_{};
  DAT_EVD_HANDLE evd_ = DAT_HANDLE_NULL;
  uint64_t triggers_ = 0;
  uint64_t triggers_at_call_ = 0;
};

// Waits until an agent that was called for this adapter, CNO or EVD has returned. Call it with no lock held.
// Inside the agent itself it returns at once.
void await_agent_of(DAT_HANDLE handle);

}  // namespace dapl
