// The rules of the two pollers, on a clock of the test's own. Both ends run on one thread, which also plays
// their event threads, so nothing here depends on the schedule.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <functional>
#include <vector>

#include "soft/poll/ring_poller.h"
#include "soft/poll/socket_poller.h"

namespace soft_test::pollers {
namespace {

using namespace dapl;
using namespace dapl::soft;
using namespace std::chrono_literals;

constexpr uint32_t kMemorySize = 1 << 20;

// Time passes only when a poller looks at the clock, or the test says so.
struct World {
  World() { loop.start(); }

  Loop loop;
  const Lane lane{Lane::Kind::Transfer};
  const Guard held{lane};  // so the real event thread runs no handler
  Clock::time_point time{1h};
  KeyTable keys;
};

// A queue pair without its poller, and what its consumer can see.
struct End : PollerServices, QueuePairEvents, TransportOwner {
  End(World& in, uint32_t on_processor)
      : world(in),
        cpu(on_processor),
        transport(in.keys, {1, 1}, *this, *this,
                  {.request_depth = 256, .receive_depth = 4, .request_segments = 1, .receive_segments = 1}),
        key(in.keys.add(
            {.address = address(), .length = kMemorySize, .zone = 1, .rights = DAT_MEM_PRIV_ALL_FLAG})) {}
  virtual ~End() = default;

  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory.data()); }
  // The request that writes the next number to the start of the peer's memory.
  PlainRequest next_write(const End& peer, uint32_t size) {
    memory[0] = ++posted;
    segment = {address(), size, key};
    return {FrameType::Write, {&segment, 1}, size, 0, peer.key, peer.address() + sizeof memory[0]};
  }
  uint32_t landed() const { return memory[1]; }

  Clock::time_point now() const noexcept override {
    if (meanwhile) meanwhile();
    return world.time += 1us;
  }
  void set_watchdog(bool on) noexcept override { watchdog_on = on; }
  void defer() noexcept override { deferred = true; }
  uint32_t processor() const noexcept override { return cpu; }
  void yield() noexcept override { ++yields; }

  void request_done(Status status) noexcept override { completed += status == DAT_DTO_SUCCESS ? 1 : 0; }
  void receive_done(const Arrival& arrival) noexcept override {
    received += arrival.status == DAT_DTO_SUCCESS ? 1 : 0;
  }
  void shared_receive_done(SharedReceive* /*receive*/, const Arrival& /*arrival*/) noexcept override {
    ADD_FAILURE();
  }
  void failed(const char* cause) noexcept override { ADD_FAILURE() << cause; }
  void data_arrived() noexcept override {}
  void needs_shared_receive() noexcept override {}
  void key_removed() noexcept override {}
  void transport_stopped() noexcept override { ADD_FAILURE(); }

  World& world;
  uint32_t cpu;
  std::vector<uint32_t> memory = std::vector<uint32_t>(kMemorySize / sizeof(uint32_t));
  Transport transport;
  uint32_t key;
  DAT_LMR_TRIPLET segment{};
  std::function<void()> meanwhile;  // what the peer does while this end looks at the clock
  uint32_t posted = 0;
  uint32_t completed = 0;
  uint32_t received = 0;
  uint32_t yields = 0;
  bool watchdog_on = false;
  bool deferred = false;
};

struct SocketPair {
  SocketPair() { checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "socketpair"); }
  std::array<int, 2> ends{};
};

struct RingEnd : End {
  RingEnd(World& in, PollerTable& table, const Descriptor& file, uint32_t index, int own_socket)
      : End(in, index + 1),
        view(Mapping::shared(file, sizeof(SharedConnection))),
        side(view.as<SharedConnection>()->sides[index]),
        socket(own_socket),
        poller(*this, table[index + 1], index + 1),
        ring(transport, in.loop, in.lane,
             {index == 0 ? RingChannel::Role::Active : RingChannel::Role::Passive,
              Mapping::shared(file, sizeof(SharedConnection)), table.map_peer(table.file())},
             Descriptor(own_socket, "socketpair")) {
    view.as<SharedConnection>()->rings[index].prepare();
    transport.attach(ring.channel());
    poller.reserve(1);
    poller.add(ring);
  }

  // Does what the event thread would do now. False if that is nothing.
  bool run_handlers() {
    std::array<char, 64> bytes{};
    const ssize_t count = recv(socket, bytes.data(), bytes.size(), 0);
    if (count > 0) {
      wake_ups += count;
      side.waking = 0;
      poller.woken(ring);
    }
    const bool was_deferred = std::exchange(deferred, false);
    if (was_deferred) poller.serve();
    return count > 0 || was_deferred;
  }

  Mapping view;
  SharedConnection::Side& side;
  int socket;
  RingPoller poller;
  PolledRing ring;
  size_t wake_ups = 0;
};

class RingRules : public testing::Test {
 protected:
  void write(uint32_t size = 40) {
    const PlainRequest request = sender.next_write(target, size);
    if (!RingPoller::post_small(sender.ring, sender.transport, request))
      sender.poller.post(sender.ring, request);
  }
  void keep_target_polling(bool polling) {
    sender.meanwhile = nullptr;
    if (!polling) return;
    target.poller.poll();
    sender.meanwhile = [this] { target.poller.poll(); };
  }
  void run_handlers() {
    while (target.run_handlers() || sender.run_handlers()) continue;
  }
  void pass_period() {
    world.time += kPeriod;
    if (sender.watchdog_on) sender.poller.watchdog();
    run_handlers();
  }
  // Writes to a polling target as fast as it can, and leaves the target polling no more.
  void write_a_stream() {
    keep_target_polling(true);
    for (uint32_t i = 0; i < 3 * kStreamLength; ++i) {
      write();
      target.poller.poll();
    }
    keep_target_polling(false);
  }
  int polls_until_all_complete() {
    int polls = 0;
    for (; sender.completed != sender.posted && polls < 1000; ++polls) sender.poller.poll();
    return polls;
  }

  World world;
  PollerTable table{false};
  const Descriptor file = sealed_memory(sizeof(SharedConnection), false);
  SocketPair sockets;
  RingEnd sender{world, table, file, 0, sockets.ends[0]};
  RingEnd target{world, table, file, 1, sockets.ends[1]};
};

TEST_F(RingRules, ATargetThatSleepsIsWokenOnceAndTheNextPollFindsTheCompletions) {
  for (int i = 0; i < 5; ++i) write();
  run_handlers();
  EXPECT_EQ(target.wake_ups, 1U);
  EXPECT_EQ(target.landed(), 5U);
  EXPECT_EQ(polls_until_all_complete(), 1);
  EXPECT_EQ(sender.wake_ups, 0U);
}

TEST_F(RingRules, ATargetThatHasStoppedPollingIsWokenByThePost) {
  for (uint32_t round = 1; round <= 200; ++round) {
    target.poller.poll();
    const Clock::time_point start = world.time;
    write();
    ASSERT_LT(world.time - start, 10us);
    run_handlers();
    ASSERT_EQ(target.landed(), round);
    ASSERT_EQ(target.wake_ups, round);
  }
}

TEST_F(RingRules, ATargetThatHasBeenPromptIsGivenTimeButNotMuch) {
  keep_target_polling(true);
  for (int i = 0; i < 100; ++i) {
    write();
    world.time += 100us;
  }
  const Clock::time_point back_at = world.time + 20us;
  sender.meanwhile = [&] {
    if (world.time >= back_at) target.poller.poll();
  };
  write();
  run_handlers();
  EXPECT_EQ(target.wake_ups, 0U);

  keep_target_polling(false);
  const Clock::time_point start = world.time;
  write();
  EXPECT_LT(world.time - start, 50us);
  run_handlers();
  EXPECT_EQ(target.landed(), sender.posted);
}

TEST_F(RingRules, ASolverCausesNoWakeUpAndNoTimer) {
  keep_target_polling(true);
  for (int step = 0; step < 200; ++step) {
    for (int i = 0; i < 4; ++i) write(1024);
    ASSERT_EQ(sender.completed, sender.posted);
    ASSERT_FALSE(sender.watchdog_on);
    world.time += 100us;
  }
  run_handlers();
  EXPECT_EQ(target.wake_ups, 0U);
}

TEST_F(RingRules, InAStreamAPostDoesNotWaitAndACompletionShowsWithinSixteenPolls) {
  write_a_stream();
  for (int round = 0; round < 100; ++round) {
    const Clock::time_point start = world.time;
    write();
    ASSERT_LT(world.time - start, 3us);
    target.poller.poll();
    ASSERT_LE(polls_until_all_complete(), 16);
  }
  run_handlers();
  EXPECT_EQ(target.wake_ups, 0U);
}

TEST_F(RingRules, ASenderThatOnlyPostsInAStreamNeedsNoWakeUpForAnAnswer) {
  sender.poller.poll();
  write_a_stream();
  bool posted = false;
  target.meanwhile = [&] {
    if (!std::exchange(posted, true)) write();
  };
  target.poller.post(target.ring, target.next_write(sender, 40));
  EXPECT_EQ(sender.landed(), 1U);
  target.meanwhile = nullptr;
  run_handlers();
  EXPECT_EQ(sender.wake_ups, 0U);
}

TEST_F(RingRules, AfterAStreamTheTimerStopsAndTheNextPollFindsTheCompletion) {
  write_a_stream();
  ASSERT_TRUE(sender.watchdog_on);
  for (int i = 0; i < 2; ++i) pass_period();
  EXPECT_FALSE(sender.watchdog_on);
  EXPECT_LE(polls_until_all_complete(), 1);
  EXPECT_EQ(target.wake_ups, 0U);
}

TEST_F(RingRules, ASenderThatPollsWakesATargetThatStopsInAStream) {
  write_a_stream();
  write();
  const Clock::time_point start = world.time;
  for (int polls = 0; polls < 10'000 && !target.run_handlers(); ++polls) sender.poller.poll();
  EXPECT_EQ(target.landed(), sender.posted);
  EXPECT_LT(world.time - start, 60us);
}

TEST_F(RingRules, WhenBothEndsStopInAStreamTheTimerStepsInButOnlyOnceASecond) {
  for (int round = 0; round < 4; ++round) {
    write_a_stream();
    write();
    run_handlers();
    ASSERT_NE(target.landed(), sender.posted);
    for (int i = 0; i < 2; ++i) pass_period();
    ASSERT_EQ(target.landed(), sender.posted);
    if (round == 0) continue;  // one such stop may be chance

    write_a_stream();
    write();
    run_handlers();
    ASSERT_EQ(target.landed(), sender.posted);
    world.time += StreamBackOff::kTime;
  }
}

TEST_F(RingRules, ASenderThatSleepsGetsItsCompletionsWithoutAPoll) {
  write_a_stream();
  write();
  sender.poller.arm();
  run_handlers();
  EXPECT_EQ(sender.completed, sender.posted);
  write();
  run_handlers();
  EXPECT_EQ(sender.completed, sender.posted);
}

TEST_F(RingRules, MoreThanFitsTheRingMovesWithNoCallAndNoTimer) {
  target.poller.poll();
  sender.poller.poll();
  sender.memory[kMemorySize / sizeof(uint32_t) - 2] = 7;
  write(kMemorySize - sizeof(uint32_t));
  run_handlers();
  EXPECT_EQ(target.memory.back(), 7U);
}

TEST_F(RingRules, ARingThatHasLongBeenIdleNeedsNoWakeUp) {
  keep_target_polling(true);
  for (uint32_t round = 1; round <= 3; ++round) {
    for (int i = 0; i < 10'000; ++i) target.poller.poll();
    write();
    EXPECT_EQ(target.landed(), round);
  }
  run_handlers();
  EXPECT_EQ(target.wake_ups, 0U);
}

TEST_F(RingRules, APollerGivesWayOnlyToAPeerOnItsOwnProcessor) {
  target.poller.poll();
  for (const bool shared : {false, true}) {
    if (shared) sender.cpu = target.cpu;
    write();
    target.poller.poll();
    for (int i = 0; i < 200; ++i) sender.poller.poll();
    EXPECT_EQ(sender.yields != 0, shared);
  }
}

struct SocketEnd : End {
  SocketEnd(World& in, int own_socket)
      : End(in, 1),
        socket(transport, in.lane, Descriptor(own_socket, "socketpair"), 30s),
        poller(*this, in.loop, in.lane) {
    transport.attach(socket.channel());
    poller.add(socket);
  }

  PolledSocket socket;
  SocketPoller poller;
};

class SocketRules : public testing::Test {
 protected:
  void write() { post(sender.next_write(target, 40)); }
  void send(uint32_t size = 40) {
    const DAT_LMR_TRIPLET into{target.address(), size, target.key};
    target.transport.responder().post({&into, 1});
    post({FrameType::Send, sender.next_write(target, size).segments, size});
  }
  void post(const PlainRequest& request) {
    sender.transport.requester().add(request);
    sender.transport.resume_output();
    sender.poller.send(sender.socket);
  }
  void write_to_polling_target(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      write();
      target.poller.poll();
      sender.poller.poll();
    }
  }
  void pass_period() {
    world.time += kPeriod;
    if (target.watchdog_on) target.poller.watchdog();
  }

  World world;
  SocketPair sockets;
  SocketEnd sender{world, sockets.ends[0]};
  SocketEnd target{world, sockets.ends[1]};
};

TEST_F(SocketRules, OutsideAStreamEachRequestIsAcknowledgedAtOnce) {
  for (uint32_t i = 1; i < kStreamLength; ++i) {
    write();
    target.poller.serve();
    sender.poller.poll();
    ASSERT_EQ(sender.completed, i);
  }
  EXPECT_FALSE(target.watchdog_on);
}

TEST_F(SocketRules, WhenTheTargetStopsInAStreamTheTimerStepsInButOnlyOnceASecond) {
  for (int round = 0; round < 4; ++round) {
    write_to_polling_target(3 * kStreamLength);
    ASSERT_TRUE(target.watchdog_on);
    write();
    for (int i = 0; i < 2; ++i) pass_period();
    sender.poller.poll();
    ASSERT_EQ(sender.completed, sender.posted);
    if (round == 0) continue;  // one such stop may be chance
    write_to_polling_target(3 * kStreamLength);
    ASSERT_FALSE(target.watchdog_on);
    world.time += StreamBackOff::kTime;
  }
}

// Its receiver may then leave the acknowledgement with a kernel that would drop it if input lay unread.
TEST_F(SocketRules, NothingFollowsALoneMessageInAStreamUntilItIsAcknowledged) {
  for (uint32_t i = 0; i < 3 * kStreamLength; ++i) {
    send();
    target.poller.poll();
    sender.poller.poll();
  }
  send();
  write();
  target.poller.poll();
  EXPECT_EQ(target.received, sender.posted - 1);
  EXPECT_NE(target.landed(), sender.posted);
  sender.poller.poll();
  target.poller.poll();
  EXPECT_EQ(target.landed(), sender.posted);

  // A program that does this loses one round trip, not one for each message.
  sender.poller.poll();
  send();
  write();
  target.poller.poll();
  EXPECT_EQ(target.landed(), sender.posted);
}

TEST_F(SocketRules, ALoneMessageThatFindsTheSocketFullStillGoes) {
  for (uint32_t i = 0; i < 3 * kStreamLength; ++i) {
    send();
    target.poller.poll();
    sender.poller.poll();
  }
  const Frame filler{.type = FrameType::Acknowledge, .acknowledged = kFirstCount};
  while (::send(sockets.ends[0], &filler, sizeof filler, 0) > 0) continue;
  send(4096);
  for (int i = 0; i < 1000; ++i) {
    sender.poller.poll();
    target.poller.poll();
  }
  EXPECT_EQ(target.received, sender.posted);
}

TEST_F(SocketRules, AWaitEndsAStream) {
  write_to_polling_target(3 * kStreamLength);
  write();
  target.poller.arm();
  EXPECT_EQ(target.landed(), sender.posted);
  EXPECT_FALSE(target.watchdog_on);
}

}  // namespace
}  // namespace soft_test::pollers
