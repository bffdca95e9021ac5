// What a connection costs in time, memory and descriptors.
#include <algorithm>

#include "tools/datperf/process.h"
#include "tools/datperf/steps.h"

namespace datperf {
namespace {

constexpr size_t kGreetingSize = 1;

// A connection that has never carried data may not yet own all its memory.
void greet(const Link& link, std::span<const DAT_EP_HANDLE> endpoints) {
  DAT_LMR_TRIPLET into = link.incoming(kGreetingSize);
  DAT_LMR_TRIPLET from = link.outgoing(kGreetingSize);
  for (DAT_EP_HANDLE ep : endpoints) post_receive(ep, into);
  link.control().barrier();
  for (DAT_EP_HANDLE ep : endpoints) post_send(ep, from);
  for (size_t i = 0; i < endpoints.size(); ++i) {
    link.await_receive(kGreetingSize);
    link.await_request();
  }
}

uint64_t growth(uint64_t before, uint64_t after) { return after - std::min(before, after); }

}  // namespace

Opening open_connections(Link& link, const Step& step) {
  const Footprint before{resident_bytes(), open_descriptors()};
  link.control().barrier();
  const auto start = Clock::now();
  link.make_idle_connections(step.count);
  const double seconds = seconds_since(start);

  for (uint64_t done = 0; done < step.count; done += Link::kBatch) {
    greet(link, link.idle_connections().subspan(done, std::min(Link::kBatch, step.count - done)));
  }
  const Footprint mine{growth(before.resident_bytes, resident_bytes()),
                       growth(before.descriptors, open_descriptors())};
  const Footprint theirs = link.control().exchange(mine);
  return {
      seconds,
      {std::max(mine.resident_bytes, theirs.resident_bytes), std::max(mine.descriptors, theirs.descriptors)}};
}

}  // namespace datperf
