#pragma once

#include "dapl/base/intrusive_list.h"
#include "soft/cm/back_off.h"

namespace dapl::soft {

// The handshakes of an adapter that wait because the kernel has refused to pass their descriptors. Its limit
// is for all processes of a user together, so while one handshake is refused the others need not try. Guarded
// by the control lock.
class DescriptorBacklog {
 public:
  struct Entry : ListHook<> {
    // Called once the entry has left the backlog. It may add the entry again, or destroy it.
    std::function<void()> try_again;
  };

  explicit DescriptorBacklog(const Loop& loop) : timer_(loop, [this] { retry(); }) {}

  // False if the kernel has refused for so long that the handshake should do without descriptors.
  bool add(Entry& entry) noexcept;
  void note_success() noexcept { back_off_ = {}; }

 private:
  void retry() noexcept;

  List<Entry> entries_;
  BackOff back_off_;
  Timer timer_;
};

}  // namespace dapl::soft
