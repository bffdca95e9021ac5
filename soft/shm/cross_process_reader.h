#pragma once

#include <sys/types.h>

#include "soft/memory/key_table.h"
#include "soft/protocol/channel.h"
#include "soft/shm/poller_table.h"

namespace dapl::soft {

// What a process tells a peer on its host, so that the peer can try to read it. None of it is of use to a
// peer that the system does not allow to.
struct ReadInvitation {
  uint64_t key_table;  // 0: neither side is to read the other
  uint32_t process;    // as it knows itself
  uint32_t zone;
};

// Carries out RDMA reads with process_vm_readv, which needs nothing of the target.
//
// The initiator checks key, zone, range and rights itself, against the entry in the target's own key table.
// It reads that entry again after the data. If the region was freed meanwhile, or the process number now
// belongs to another program, the random key is no longer there and the read does not count. So the target
// never waits for a reader.
class CrossProcessReader final : public DirectReader {
 public:
  // The target sets `closed` when it ends the connection.
  CrossProcessReader(pid_t target, const ReadInvitation& invitation, const SharedWord& closed)
      : target_(target), invitation_(invitation), closed_(closed) {}

  // Whether the system allows it.
  bool probe() noexcept;
  bool read(const DAT_LMR_TRIPLET& source, uint32_t offset, Pieces local) noexcept override;

 private:
  iovec entry_place(uint32_t key) const noexcept;
  bool copy(Pieces local, Pieces remote) noexcept;

  pid_t target_;
  ReadInvitation invitation_;
  const SharedWord& closed_;
  bool refused_ = false;  // the system has withdrawn its permission
};

}  // namespace dapl::soft
