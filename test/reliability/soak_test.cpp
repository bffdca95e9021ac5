// Traffic on one lasting connection while others come and go, for DAT_TEST_SOAK_SECONDS. What the process
// holds at the end is compared with what it held after the first quarter.
#include <algorithm>
#include <cinttypes>
#include <ctime>

#include "test/reliability/checked_end.h"
#include "test/reliability/holdings.h"
#include "test/reliability/setup.h"
#include "test/support/adapter_test.h"
#include "test/support/process.h"

namespace reliability {
namespace {

class Soak : public support::AdapterTest {
 protected:
  Soak() { lasting_.connect(listener_); }

  // A long run rests between cycles, so that it can share a machine.
  void churn_for(std::chrono::milliseconds time) {
    constexpr int kRestPerWork = 15;
    constexpr std::clock_t kLongestRest = 300'000;
    const bool paced = time > std::chrono::seconds(10);
    for (const auto end = support::Clock::now() + time; support::Clock::now() < end && !HasFailure();) {
      const std::clock_t before = std::clock();
      cycle();
      const std::clock_t work = (std::clock() - before) * 1'000'000 / CLOCKS_PER_SEC;
      if (paced) support::pause_for(std::min(work * kRestPerWork, kLongestRest));
    }
  }

  void report(const char* when) const {
    std::printf("%s: %" PRIu64 " connections, %" PRIu64 " requests; %s, %zu KiB resident\n", when, cycles_,
                requests_ + lasting_.active.requests_done() + lasting_.passive.requests_done(),
                Holdings::now().text().c_str(), support::resident_bytes() / 1024);
    std::fflush(stdout);
  }

 private:
  // Each of the ways to end a connection comes in turn, with requests under way.
  void cycle() {
    CheckedPair brief(near_, far_, ++cycles_);
    brief.connect(listener_);
    brief.exchange();
    lasting_.exchange();
    CheckedEnd& first = cycles_ % 2 == 0 ? brief.active : brief.passive;
    first.stream();
    if (cycles_ % 3 != 0) {
      first.side().ep.disconnect(cycles_ % 3 == 1 ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG);
      brief.await_end();
    }
    requests_ += brief.active.requests_done() + brief.passive.requests_done();
  }

  const Quiet quiet_;

  const support::Host near_{adapter_name()};
  const support::Host far_{adapter_name()};
  const support::Listener listener_{far_.ia};
  CheckedPair lasting_{near_, far_, 0};
  uint64_t cycles_ = 0;
  uint64_t requests_ = 0;
};
ON_EVERY_ADAPTER(Soak);

TEST_P(Soak, ChurnAndTrafficLeaveMemoryAndDescriptorsFlat) {
  constexpr size_t kHeapSlack = 32 << 10;
  constexpr size_t kResidentSlack = 1 << 20;
  const unsigned seconds = number_in_environment("DAT_TEST_SOAK_SECONDS").value_or(in_lab() ? 6 : 3);
  const std::chrono::milliseconds quarter(seconds * 250);
  churn_for(quarter);
  report("after a quarter");
  const Holdings early = Holdings::settled();
  const size_t early_resident = support::resident_bytes();
  for (const char* when : {"after half", "after three quarters", "at the end"}) {
    churn_for(quarter);
    report(when);
  }
  early.expect_return_with_heap(kHeapSlack);
  // The software provider's keys fall at random in a table of 5 MiB, which takes minutes to become resident.
  // A sanitizer, under which malloc's count is zero, keeps freed memory.
  if (quarter >= std::chrono::minutes(in_lab() ? 1 : 5) && support::heap_bytes() != 0) {
    EXPECT_LE(support::resident_bytes(), early_resident + kResidentSlack);
  }
}

}  // namespace
}  // namespace reliability
