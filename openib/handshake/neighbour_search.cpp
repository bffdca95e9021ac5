#include "openib/handshake/neighbour_search.h"

#include <algorithm>
#include <utility>

namespace dapl::handshake {
namespace {

constexpr std::chrono::milliseconds kFirstLook{1};
constexpr std::chrono::milliseconds kLongestLook{200};
// Five of the kernel's rounds of three probes: ARP is lossy when a large job starts.
constexpr std::chrono::seconds kSearchTime{15};

}  // namespace

NeighbourSearch::NeighbourSearch(Loop& loop, std::function<Reach()> look, std::function<void(Reach)> done)
    : look_(std::move(look)),
      done_(std::move(done)),
      interval_(kFirstLook),
      deadline_(Clock::now() + kSearchTime),
      timer_(loop, [this] { look_again(); }) {
  timer_.start(interval_);
}

void NeighbourSearch::look_again() {
  const Reach reach = look_();
  if (reach != Reach::Pending || Clock::now() >= deadline_) return std::exchange(done_, nullptr)(reach);
  interval_ = std::min(2 * interval_, kLongestLook);
  timer_.start(interval_);
}

}  // namespace dapl::handshake
