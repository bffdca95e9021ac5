#include "tools/datperf/patience.h"

#include <fmt/format.h>
#include <sched.h>

#include "tools/datperf/error.h"

namespace datperf {

void Patience::check() {
  const auto now = Clock::now();
  if (first_check_ == Clock::time_point{}) first_check_ = now;
  if (now - first_check_ < std::chrono::milliseconds(1)) return;
  if (control_ != nullptr && control_->peer_has_closed()) throw PeerStopped();
  if (now - first_check_ > timeout_) {
    throw std::runtime_error(fmt::format("nothing arrived for {} seconds", timeout_.count()));
  }
  sched_yield();
}

}  // namespace datperf
