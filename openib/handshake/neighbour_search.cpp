#include "openib/handshake/neighbour_search.h"

#include <algorithm>
#include <utility>

namespace dapl::handshake {
namespace {

constexpr std::chrono::milliseconds kFirstInterval{1};
constexpr std::chrono::milliseconds kLongestInterval{200};
// Five of the kernel's rounds of three probes: ARP is lossy when a large job starts.
constexpr std::chrono::seconds kSearchTime{15};

}  // namespace

NeighbourSearch::NeighbourSearch(Loop& loop, std::function<Reach()> look, std::function<void(Reach)> done)
    : look_(std::move(look)),
      done_(std::move(done)),
      interval_(kFirstInterval),
      timer_(loop, [this] { look_again(); }) {
  timer_.start(interval_);
}

void NeighbourSearch::look_again() {
  const Reach reach = look_();
  waited_ += interval_;
  if (reach != Reach::Pending || waited_ >= kSearchTime) return std::exchange(done_, nullptr)(reach);
  interval_ = std::min(2 * interval_, kLongestInterval);
  timer_.start(interval_);
}

}  // namespace dapl::handshake
