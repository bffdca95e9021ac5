#pragma once

#include <atomic>

#include "test/support/pair.h"

namespace soft_test {

// Keeps the event thread inside a proxy agent, so that only a consumer's calls move data and no timer fires.
class HeldEventThread {
 public:
  explicit HeldEventThread(const support::Host& host)
      : cno_(host.ia), evd_(host.ia, DAT_EVD_SOFTWARE_FLAG, 1, cno_) {
    MUST(dat_cno_modify_agent(cno_, {this, stay}));
    evd_.post_software_event(0);
    if (!support::eventually([this] { return held_.load(); })) support::fail("the agent is not called");
  }
  HeldEventThread(const HeldEventThread&) = delete;
  HeldEventThread& operator=(const HeldEventThread&) = delete;
  ~HeldEventThread() {
    held_ = false;
    dat_cno_modify_agent(cno_, {});  // waits for the agent
  }

 private:
  static void stay(DAT_PVOID self, DAT_EVD_HANDLE /*evd*/) {
    std::atomic<bool>& held = static_cast<HeldEventThread*>(self)->held_;
    for (held = true; held;) support::pause_for(1000);
  }

  std::atomic<bool> held_ = false;
  const support::Cno cno_;
  const support::Evd evd_;
};

}  // namespace soft_test
