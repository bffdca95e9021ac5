#pragma once

#include <chrono>

#include "dapl/seam/backend.h"
#include "soft/cm/descriptor_backlog.h"
#include "soft/memory/key_table.h"
#include "soft/progress.h"

namespace dapl::soft {

// What the device and the connection manager of one open adapter share. The device owns it. Guarded by the
// control lock, but for the key table, which has its own rules.
struct AdapterState {
  // Reads "INTERFACE [PORT] [tcp]" and the settings.
  explicit AdapterState(const BackendContext& context);

  ReadInvitation read_invitation(uint32_t zone) const;

  // These three wait for lanes, so hold none.
  // Removes a key. On return no transfer is using it.
  void revoke(uint32_t key) noexcept;
  // Puts a queue pair in the group of its completion queues, first making that group or merging two. A
  // group lives for as long as it has a member.
  void join(Progress::Member& member, Progress::Queue* requests, Progress::Queue* receives, const Lane& lane);
  void leave(Progress::Member& member, const Lane& lane) noexcept;

  Loop& loop;
  AdapterCounters& counters;

  const std::string interface;
  const Address address;
  const bool tcp_only;
  const std::chrono::seconds silence_limit;
  const bool cross_copy;

  DescriptorBacklog descriptor_backlog{loop};

  KeyTable keys;
  PollerTable pollers;
};

}  // namespace dapl::soft
