#pragma once

#include <functional>

#include "dapl/loop/loop.h"
#include "openib/handshake/neighbours.h"

namespace dapl::handshake {

// Looks, ever more rarely, whether the kernel has found a next hop that was Pending. Destroying it stops it.
// Guarded by the control lock.
class NeighbourSearch {
 public:
  // `done` runs once, on the event thread, and may destroy the search. Pending then means no answer in time.
  NeighbourSearch(Loop& loop, std::function<Reach()> look, std::function<void(Reach)> done);

 private:
  void look_again();

  std::function<Reach()> look_;
  std::function<void(Reach)> done_;
  std::chrono::milliseconds interval_;
  // The sum of the intervals, and not the clock, so that the time for which a job is stopped does not count.
  std::chrono::milliseconds waited_{};
  Timer timer_;
};

}  // namespace dapl::handshake
