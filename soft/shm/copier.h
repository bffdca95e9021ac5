// RDMA writes and reads by process_vm_writev and process_vm_readv, which need nothing of the target.
#pragma once

#include <array>

#include "soft/memory/key_table.h"
#include "soft/protocol/channel.h"
#include "soft/shm/gate.h"

namespace dapl::soft {

// What a process tells a peer so that it can try to copy. None of it is of use to a peer that may not.
struct CopyOffer {
  uint64_t pid_namespace;  // 0: no copying, in either direction
  uint64_t key_table;
  uint64_t probe_address;  // of a word that holds `probe_value` and may be rewritten with it
  uint64_t probe_value;
  uint32_t zone;
  uint32_t reserved;
};

// Identifies our PID namespace. 0 if /proc shows another, since a GateKeeper could not watch a peer there.
uint64_t own_pid_namespace();

// The initiator checks key, zone, range and rights itself, against the entry in the target's own table.
class Copier final : public DirectPath {
 public:
  // The target closes `socket` when it dies.
  Copier(Gate& gate, const Descriptor& socket, pid_t target, const CopyOffer& offer);

  // Tries a copy each way. Returns 0 if the system allows them, else the errno.
  int probe() const noexcept;

  bool copy(const DirectCopy& step) noexcept override;

 private:
  bool target_lives() const noexcept;
  const KeyEntry* entry_for(uint32_t key) noexcept;
  bool transfer(const DirectCopy& step) noexcept;

  Gate& gate_;
  const Descriptor& socket_;
  pid_t self_;
  pid_t target_;
  CopyOffer offer_;
  bool refused_ = false;  // the system has withdrawn its permission

  uint64_t revocations_ = 0;  // when `entries_` were read
  std::array<KeyEntry, 8> entries_{};
};

}  // namespace dapl::soft
