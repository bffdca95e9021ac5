#pragma once

#include <unistd.h>

#include "soft/cm/descriptor_backlog.h"
#include "soft/cm/host_mark.h"
#include "soft/device/adapter_state.h"

namespace dapl::soft {

// What the listeners and handshakes of one adapter share. Guarded by the control lock.
struct ManagerState {
  explicit ManagerState(AdapterState& of) : adapter(of), descriptor_backlog(of.loop) {}

  // A process that has changed its user since the open counts as both.
  bool is_own_user(uid_t user) const { return user == opener || user == geteuid(); }
  bool serves_only_own_user() const { return adapter.entry.address.is_loopback() && !adapter.entry.any_user; }

  AdapterState& adapter;
  const uid_t opener = geteuid();
  const uint32_t host_mark = mark_of_this_host();
  DescriptorBacklog descriptor_backlog;
};

}  // namespace dapl::soft
