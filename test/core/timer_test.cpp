// The event thread's timers. Time during which the process is stopped does not count towards them, but time
// that the thread spends in a handler does.
#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <thread>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "test/support/timing.h"

namespace dapl {
namespace {

using namespace std::chrono_literals;

// The parameter says whether the slow handler is that of a descriptor, or that of a timer.
class SlowHandlers : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Of, SlowHandlers, testing::Bool());

// One timer becomes overdue during the slow handler. That must not postpone the second behind a third, which
// is started afterwards with a later deadline.
TEST_P(SlowHandlers, PostponeNoTimer) {
  Loop loop;
  loop.start();
  std::string order;
  std::atomic<int> fired = 0;
  const auto note = [&](char name) {
    order += name;
    ++fired;
  };
  Timer third(loop, [&] { note('3'); });
  Timer second(loop, [&] { note('2'); });
  Timer first(loop, [&] {
    note('1');
    third.start(200ms);
  });
  const EventFd descriptor;
  const auto slow = [&] {
    descriptor.clear();
    first.start(10ms);
    second.start(1300ms);
    std::this_thread::sleep_for(1200ms);
  };
  Timer slow_timer(loop, slow);
  Watch slow_watch(loop, slow);
  {
    const Guard guard(loop.control());
    slow_watch.start(descriptor.descriptor());
    if (!GetParam()) slow_timer.start(50ms);
  }
  if (GetParam()) descriptor.set();
  EXPECT_TRUE(support::eventually([&] { return fired >= 3; }));
  const Guard guard(loop.control());
  slow_watch.stop();
  EXPECT_EQ(order, "123");
}

}  // namespace
}  // namespace dapl
