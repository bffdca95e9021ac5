// The locks and their tasks, without any DAT object.
#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <list>
#include <thread>
#include <vector>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "test/support/timing.h"

namespace dapl {
namespace {

using support::eventually;

class Locks : public testing::Test {
 protected:
  Locks() { loop.start(); }

  // Returns once the event thread has dealt with all that was due before.
  void await_event_thread() {
    std::atomic<bool> fired = false;
    Timer timer(elsewhere, [&] {
      fired = loop.on_event_thread();
      if (!fired) timer.start({});
    });
    {
      const Guard guard(elsewhere);
      timer.start({});
    }
    EXPECT_TRUE(eventually([&] { return fired.load(); }));
    const Guard guard(elsewhere);
    timer.stop();
  }

  Loop loop;
  Lane lane{Lane::Kind::Transfer};
  Lane elsewhere{Lane::Kind::Transfer};
};

TEST_F(Locks, AHandlerThatFindsItsLockBusyIsRunByTheHolder) {
  std::thread::id runner;
  Timer timer(lane, [&] { runner = std::this_thread::get_id(); });
  {
    const Guard guard(lane);
    timer.start({});
    await_event_thread();
    EXPECT_EQ(runner, std::thread::id());
  }
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST_F(Locks, ARepeatingTimerFiresUntilItIsStopped) {
  std::atomic<int> calls = 0;
  Timer timer(lane, [&] {
    EXPECT_TRUE(timer.running());
    if (++calls == 3) timer.stop();
  });
  {
    const Guard guard(lane);
    timer.repeat(std::chrono::microseconds(1));
  }
  EXPECT_TRUE(eventually([&] { return calls >= 3; }));
  await_event_thread();
  await_event_thread();
  const Guard guard(lane);
  EXPECT_EQ(calls, 3);
  EXPECT_FALSE(timer.running());
}

TEST_F(Locks, AStoppedHandlerDoesNotRunThoughItWasQueued) {
  const EventFd ready;
  int calls = 0;
  Timer timer(lane, [&] { ++calls; });
  Watch watch(loop, lane, [&] { ++calls; });
  {
    const Guard guard(lane);
    ready.set();
    watch.start(ready.descriptor());
    timer.start({});
    await_event_thread();
    await_event_thread();
    timer.stop();
    watch.stop();
  }
  await_event_thread();
  const Guard guard(lane);
  EXPECT_EQ(calls, 0);
}

TEST_F(Locks, AReleaseRunsOnlyAFewHandlersAndTheEventThreadTheRest) {
  constexpr int kHandlers = 50;
  std::atomic<int> on_event_thread = 0;
  std::atomic<int> on_holder = 0;
  std::list<Timer> timers;
  {
    const Guard guard(lane);
    for (int i = 0; i < kHandlers; ++i)
      timers.emplace_back(lane, [&] { ++(loop.on_event_thread() ? on_event_thread : on_holder); }).start({});
    await_event_thread();
  }
  EXPECT_TRUE(eventually([&] { return on_event_thread + on_holder == kHandlers; }));
  EXPECT_GT(on_holder, 0);
  EXPECT_LT(on_holder, kHandlers / 10);
  const Guard guard(lane);
}

TEST_F(Locks, WorkForAFreeLaneIsDoneAtOnceAndForTheControlLockOnTheEventThread) {
  bool done_on_lane = false;
  std::atomic<int> done_on_event_thread = 0;
  Deferred for_lane(lane, [&] { done_on_lane = true; });
  Deferred for_control(loop.control(), [&] { done_on_event_thread = loop.on_event_thread() ? 1 : -1; });
  {
    const Guard guard(elsewhere);
    for_lane.schedule();
    EXPECT_TRUE(done_on_lane);
    for_control.schedule();
  }
  EXPECT_TRUE(eventually([&] { return done_on_event_thread != 0; }));
  EXPECT_EQ(done_on_event_thread, 1);
  const Guard guard(loop.control());
}

// Enough posts or dequeues for a lock to be biased, which then looks held while nobody is inside.
constexpr int kCallsForABias = 1 << 16;

// Takes the lock as a post does.
template <class Body>
void call(const Lane& lane, Body body) {
  Lock& lock = *lane.lock();
  if (BiasOwner& owner = lock.bias(); lock.enter(owner)) {
    body();
    return lock.leave(owner);
  }
  lock.lock();
  body();
  lock.unlock_or_bias();
}

void bias_to_this_thread(const Lane& lane) {
  for (int i = 0; i < kCallsForABias; ++i) call(lane, [] {});
  ASSERT_TRUE(lane.lock()->bias().is_this_thread());
}

TEST_F(Locks, ThatAreBiasedToAnIdleThreadAreTakenByOthers) {
  bias_to_this_thread(lane);
  std::thread([&] { const Guard guard(lane); }).join();

  bool done = false;
  Deferred task(lane, [&] { done = true; });
  bias_to_this_thread(lane);
  std::thread([&] { task.schedule(); }).join();
  EXPECT_TRUE(done);
}

TEST_F(Locks, ThatAreBiasedLeaveATaskToTheOwnerWhileItIsInside) {
  std::thread::id runner;
  Deferred task(lane, [&] { runner = std::this_thread::get_id(); });
  bias_to_this_thread(lane);
  bias_to_this_thread(elsewhere);
  call(lane, [&] {
    call(elsewhere, [] {});  // must not make it look as if the owner had left
    std::thread([&] { task.schedule(); }).join();
    EXPECT_EQ(runner, std::thread::id());
  });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

// Two threads call without a pause, so each bias is revoked in the middle of its owner's calls.
TEST_F(Locks, ExcludeWhileBiasesComeAndGo) {
  const long turns = support::scaled(8, 2000) * long{kCallsForABias};
  long count = 0;  // guarded by `lane`
  const auto keep_calling = [&] {
    for (long turn = 0; turn < turns; ++turn) call(lane, [&] { ++count; });
  };
  std::thread other(keep_calling);
  keep_calling();
  other.join();
  const Guard guard(lane);
  EXPECT_EQ(count, 2 * turns);
}

std::atomic<bool> contender_stopped = false;

TEST_F(Locks, AreNotKeptForAThreadThatIsNotRunning) {
  struct sigaction previous {};
  struct sigaction stop {};
  stop.sa_handler = [](int) {
    contender_stopped = true;
    while (contender_stopped) sched_yield();
  };
  ASSERT_EQ(sigaction(SIGUSR1, &stop, &previous), 0);
  for (int round = 0; round < 20; ++round) {
    std::optional<Guard> held(std::in_place, lane);
    std::thread contender([&] { const Guard guard(lane); });
    while (!lane.lock()->wanted()) cpu_relax();
    pthread_kill(contender.native_handle(), SIGUSR1);
    // ThreadSanitizer delivers no signal inside a system call that it does not know.
    const bool stopped = !support::kThreadSanitizer && eventually([] { return contender_stopped.load(); });
    held.reset();
    if (stopped) held.emplace(lane);  // hangs if the lock waits for the contender
    held.reset();
    std::atomic<bool> joined = false;
    std::thread releaser([&] {
      while (!joined) contender_stopped = false;
    });
    contender.join();
    joined = true;
    releaser.join();
  }
  sigaction(SIGUSR1, &previous, nullptr);
}

// A lost wake-up or task hangs this, and a lapse of exclusion spoils the count.
TEST_F(Locks, ExcludeAndLoseNoTaskWhileLanesMergeAndSeparate) {
  const int turns = support::scaled(20'000, 2'000'000);
  long count = 0;  // guarded by `lane`
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      std::atomic<bool> done = false;
      Deferred task(lane, [&] { ++count, done = true; });
      for (int turn = 0; turn < turns; ++turn) {
        if (turn % 16 != 0) {
          const Guard guard(lane);
          ++count;
          continue;
        }
        task.schedule();
        while (!done.exchange(false)) sched_yield();
      }
      const Guard guard(lane);
    });
  }
  for (int turn = 0; turn < turns / 16; ++turn) {
    const Guard guard(loop.control());
    lane.merge(elsewhere);
    (turn % 2 == 0 ? lane : elsewhere).separate();
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 3L * turns);
}

}  // namespace
}  // namespace dapl
