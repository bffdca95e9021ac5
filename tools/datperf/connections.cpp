// What a connection costs in time, memory and descriptors.
#include <algorithm>

#include "tools/datperf/process.h"
#include "tools/datperf/steps.h"

namespace datperf {
namespace {

constexpr size_t kGreetingSize = 1;

// A connection that has never carried data may not yet own all its memory.
void greet(const Side& side, std::span<const DAT_EP_HANDLE> endpoints) {
  DAT_LMR_TRIPLET into = side.incoming(kGreetingSize);
  DAT_LMR_TRIPLET from = side.outgoing(kGreetingSize);
  for (DAT_EP_HANDLE ep : endpoints) post_receive(ep, into);
  side.barrier();
  for (DAT_EP_HANDLE ep : endpoints) post_send(ep, from);
  for (size_t i = 0; i < endpoints.size(); ++i) {
    side.await_receive(kGreetingSize);
    side.await_request();
  }
}

uint64_t growth(uint64_t before, uint64_t after) { return after - std::min(before, after); }

}  // namespace

Opening open_connections(Side& side, const Step& step) {
  const Footprint before{resident_bytes(), open_descriptors()};
  side.barrier();
  const auto start = Clock::now();
  side.make_idle_connections(step.count);
  const double seconds = seconds_since(start);

  for (uint64_t done = 0; done < step.count; done += Side::kBatch) {
    greet(side, side.idle_connections().subspan(done, std::min(Side::kBatch, step.count - done)));
  }
  const Footprint mine{growth(before.resident_bytes, resident_bytes()),
                       growth(before.descriptors, open_descriptors())};
  const Footprint theirs = side.control().exchange(mine);
  return {
      seconds,
      {std::max(mine.resident_bytes, theirs.resident_bytes), std::max(mine.descriptors, theirs.descriptors)}};
}

}  // namespace datperf
