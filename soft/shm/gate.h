// How a target takes memory back from a peer that copies into and out of it, even a peer that is stopped.
//
// The copier fills in `remote`, raises `thread`, checks that `revocations` is as it was when it read the key,
// and passes `remote` itself to the kernel. The target counts a revocation and then, if `thread` is raised,
// spoils `remote`. A copy that has not yet entered the kernel now fails whole, so the target need wait only
// while the copier is running.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <atomic>

#include "dapl/base/intrusive_list.h"
#include "soft/shm/bells.h"

namespace dapl::soft {

// In a connection's shared memory, one for each direction.
struct alignas(2 * kCacheLine) Gate {
  // Written by the target.
  std::atomic<uint64_t> revocations;
  std::atomic<uint32_t> closed;
  // Written by the copier.
  std::atomic<pid_t> thread;  // 0 between copies
  std::atomic<uint64_t> copies;
  std::array<iovec, 2> remote;
};

// The target's side of one gate. Destroying it closes the gate for good.
class GateKeeper : public ListHook<> {
 public:
  GateKeeper(Gate& gate, pid_t copier) : gate_(gate), copier_(copier) {}
  GateKeeper(const GateKeeper&) = delete;
  GateKeeper& operator=(const GateKeeper&) = delete;
  ~GateKeeper();

  // On return the peer has forgotten every key, and is not using one.
  void revoke() noexcept;

 private:
  Gate& gate_;
  pid_t copier_;
};

// Every gate into an adapter's memory.
class Gates {
 public:
  void add(GateKeeper& keeper) { keepers_.push_back(keeper); }
  // Call after removing a key from the table.
  void revoke() noexcept {
    for (GateKeeper& keeper : keepers_) keeper.revoke();
  }

 private:
  List<GateKeeper> keepers_;
};

}  // namespace dapl::soft
