// Who moves the data. The test plays the peer, and counts the frames and wake-ups that it is sent.
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/soft/test_peer.h"
#include "test/support/background_call.h"

namespace {
thread_local int yields = 0;
}

// Counts, for the library too.
extern "C" int sched_yield() noexcept {
  ++yields;
  return static_cast<int>(syscall(SYS_sched_yield));
}

namespace soft_test {
namespace {

using namespace support;
using dapl::soft::Frame;
using dapl::soft::FrameType;

constexpr DAT_RMR_TRIPLET kSomewhere{0x1000, 1 << 20, 1};

template <Medium Over>
class WithTestPeer : public testing::Test {
 protected:
  void write(size_t size = 40) const { side.ep.write(side.buffer.local(0, size), kSomewhere, 1); }
  void poll(int times) const {
    for (int i = 0; i < times; ++i) side.receives.dequeue();
  }
  // The peer writes one word to our buffer, and we see it arrive without making a call.
  void expect_write_to_land(uint64_t word) {
    const DAT_RMR_TRIPLET target = side.buffer.remote(0, sizeof word);
    peer.send({.type = FrameType::Write,
               .size = sizeof word,
               .length = sizeof word,
               .key = target.rmr_context,
               .address = target.virtual_address},
              {reinterpret_cast<const char*>(&word), sizeof word});
    EXPECT_TRUE(eventually([&] { return side.buffer.word(0) == word; }));
  }

  const Host host{"ofa-v2-soft"};
  const Side side{host, {.buffer_size = 1 << 20, .depth = 128, .evd_length = 256}};
  TestPeer peer{Over, side};
};

using OnRings = WithTestPeer<Medium::Rings>;
using OnTcp = WithTestPeer<Medium::Tcp>;

TEST_F(OnRings, APeerThatSleepsIsWokenOnceForSeveralFrames) {
  peer.park();
  for (int i = 0; i < 5; ++i) write();
  EXPECT_EQ(peer.wake_ups(), 1U);
}

TEST_F(OnRings, APeerThatHasStoppedPollingIsWokenBeforeThePostReturns) {
  for (uint32_t session = 1; session <= 50; ++session) {
    peer.own_poller().session = session;
    write();
    ASSERT_EQ(peer.wake_ups(), 1U) << session;
    peer.take_frames(session);
    side.requests.expect_completion(1);
  }
}

TEST_F(OnRings, AStreamNeedsNoWakeUpUntilBothEndsStop) {
  peer.own_poller().session = 1;
  const Clock::time_point start = Clock::now();
  for (uint32_t posts = 1; write(), peer.wake_ups() != 0; ++posts) {
    ASSERT_LT(microseconds_since(start), event_timeout());
    peer.take_frames(posts);
    side.requests.expect_completion(1);
  }
  EXPECT_TRUE(eventually([&] { return peer.wake_ups() != 0; }));
}

TEST_F(OnRings, ASessionBeginsWithPollingAndEndsWithOneWakeUp) {
  for (uint64_t round = 1; round <= 20; ++round) {
    poll(1);
    expect_write_to_land(2 * round);
    EXPECT_EQ(peer.other_poller().session, 0U);
    ASSERT_TRUE(eventually([&] {
      poll(20);
      return peer.other_poller().session != 0;
    }));
    expect_write_to_land(2 * round + 1);
    ASSERT_TRUE(eventually([&] { return peer.other_poller().session == 0; }));
    poll(1);  // takes its turn after the event thread
  }
}

TEST_F(OnRings, APollerNeedsNoFrameToSeeItsCompletion) {
  write();
  EXPECT_EQ(peer.next_frame().flags, 0);
  peer.take_frames(1);
  EXPECT_TRUE(side.requests.dequeue());
}

TEST_F(OnRings, ASleeperAsksForItsAcknowledgement) {
  write();
  peer.next_frame();
  Worker waiter([&] { side.requests.expect_completion(1); });
  EXPECT_EQ(peer.next_frame().flags, Frame::kAckRequest);
  peer.send({.type = FrameType::Acknowledge, .acknowledged = 1});
  waiter.join();
}

TEST_F(OnRings, AWriterThatIsOutOfRoomGoesOnWithoutACall) {
  poll(20);
  write(side.buffer.size());
  size_t bytes = 0;
  while (bytes < side.buffer.size()) {
    const Frame frame = peer.next_frame();
    bytes += frame.size;
    if (frame.flags != Frame::kAckRequest) continue;
    peer.take_frames(0, false);
    peer.send({.type = FrameType::Acknowledge});
  }
  EXPECT_EQ(bytes, side.buffer.size());
}

TEST_F(OnRings, APollerGivesWayOnlyToAPeerOnItsOwnProcessor) {
  Worker([&] {
    const int processor = sched_getcpu();
    cpu_set_t only{};
    CPU_SET(processor, &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    for (const bool shared : {false, true}) {
      peer.own_poller().processor = processor + (shared ? 1 : 2);
      write();
      poll(1000);
      EXPECT_EQ(yields != 0, shared);
    }
  }).join();
}

// The loop of the programming guide. Were it taken for a poller, its peer would stop waking it.
TEST(OnRingsWithACno, AReceiverThatSleepsOnTheDescriptorKeepsNoSession) {
  const Host host("ofa-v2-soft");
  DAT_FD descriptor = -1;
  Handle cno(dat_cno_free);
  MUST(dat_cno_fd_create(host.ia, &descriptor, cno.out()));
  const Side side(host, {.cno = cno});
  TestPeer peer(Medium::Rings, side);
  uint32_t last_session = 0;
  for (int i = 0; i < 100; ++i) {
    side.ep.receive(side.buffer.local(), i);
    const uint32_t session = peer.other_poller().session;
    ASSERT_TRUE(session == 0 || session != std::exchange(last_session, session)) << i;
    peer.send({.type = FrameType::Send});
    pollfd readable{.fd = descriptor, .events = POLLIN};
    ASSERT_EQ(poll(&readable, 1, static_cast<int>(event_timeout() / 1000)), 1);
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    MUST(dat_cno_trigger(cno, &evd));
    ASSERT_TRUE(side.receives.dequeue());
    ASSERT_FALSE(side.receives.dequeue());
  }
}

// Enough for both ends to be known as pollers most of the time.
constexpr uint64_t kPingPongs = 500;

// The answer reaches a poller before the completion of the request that it acknowledges.
TEST(PingPongOnRings, AnAnsweredWriteCompletesAtTheNextDequeueOrTheDisconnect) {
  const Host host("ofa-v2-soft");
  const Side leader(host);
  const Side follower(host);
  connect(leader, follower);
  const auto pass = [](const Side& from, const Side& to, uint64_t round) {
    from.buffer.set_word(8, round);
    from.ep.write(from.buffer.local(8, 8), to.buffer.remote(0, 8), round);
    for (const auto start = Clock::now(); to.buffer.word(0) != round; to.receives.dequeue())
      ASSERT_LT(microseconds_since(start), event_timeout());
  };
  for (uint64_t round = 1; round <= kPingPongs; ++round) {
    pass(leader, follower, round);
    if (round > 1) follower.requests.expect_completion(round - 1);
    pass(follower, leader, round);
    if (round == kPingPongs) leader.ep.disconnect();
    const std::optional<DAT_EVENT> event = leader.requests.dequeue();
    ASSERT_TRUE(event) << round;
    ASSERT_EQ(event->event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS) << round;
  }
}

TEST(PingPongOnRings, OnOneEvdASendCompletesBeforeItsAnswerIsReceived) {
  const Host host("ofa-v2-soft");
  const Side follower(host);
  const Side parts(host);
  const Endpoint leader(host.zone, parts.requests, parts.requests, parts.connection);
  const Listener listener(host.ia);
  leader.connect(listener.contact);
  follower.ep.accept(listener.evd.expect_request());
  for (const Side* side : {&parts, &follower}) side->connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto next_cookie = [](const Evd& evd) {
    std::optional<DAT_EVENT> event;
    for (const auto start = Clock::now(); !event && microseconds_since(start) < event_timeout();)
      event = evd.dequeue();
    return event.value().event_data.dto_completion_event_data.user_cookie.as_64;
  };
  for (uint64_t round = 1; round <= kPingPongs; ++round) {
    follower.ep.receive(follower.buffer.local(0, 8), round);
    leader.receive(parts.buffer.local(0, 8), 0);
    leader.send(parts.buffer.local(8, 8), round);
    ASSERT_EQ(next_cookie(follower.receives), round);
    follower.ep.send(follower.buffer.local(8, 8), round, DAT_COMPLETION_SUPPRESS_FLAG);
    ASSERT_EQ(next_cookie(parts.requests), round);
    ASSERT_EQ(next_cookie(parts.requests), 0U);
  }
}

TEST_F(OnTcp, RequestsFollowFetchesWithoutARoundTrip) {
  constexpr int kRounds = 40;
  for (int i = 0; i < kRounds; ++i) {
    side.ep.read(side.buffer.local(0, 4096), {0x1000, 4096, 1}, 1);
    write();
    DAT_LMR_TRIPLET old_value = side.buffer.local(4096, 8);
    DAT_RMR_TRIPLET word{0x1000, 8, 1};
    MUST(dat_ib_post_fetch_and_add(side.ep.get(), 1, &old_value, cookie(1), &word,
                                   DAT_COMPLETION_DEFAULT_FLAG));
  }
  for (int i = 0; i < kRounds; ++i) {
    for (const FrameType type : {FrameType::Read, FrameType::Write, FrameType::FetchAndAdd})
      ASSERT_EQ(peer.next_request().type, type) << i;
  }
}

TEST_F(OnTcp, AFencedWriteWaitsForTheReplyAndCarriesIt) {
  side.ep.read(side.buffer.local(0, 8), {0x1000, 8, 1}, 1);
  side.ep.write(side.buffer.local(0, 8), kSomewhere, 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  ASSERT_EQ(peer.next_request().type, FrameType::Read);
  peer.send({.type = FrameType::Reply, .size = 8}, "brought!");
  ASSERT_EQ(peer.next_request().type, FrameType::Write);
  EXPECT_EQ(peer.last_payload(), "brought!");
}

TEST_F(OnTcp, OnlyTheFirstOfABurstAsksForAnAcknowledgement) {
  for (int i = 0; i < 3; ++i) write();
  for (const int flags : {int{Frame::kAckRequest}, 0, 0}) EXPECT_EQ(peer.next_frame().flags, flags);
  Worker waiter([&] { side.requests.expect_completion(1); });
  EXPECT_EQ(peer.next_frame().flags, Frame::kAckRequest);
  peer.send({.type = FrameType::Acknowledge, .acknowledged = 3});
  waiter.join();
}

TEST_F(OnTcp, AWriteLandsWhetherOrNotTheTargetHasPolled) {
  for (uint64_t round = 1; round <= 40; ++round) {
    poll(round % 2 == 0 ? 20 : 0);
    expect_write_to_land(round);
  }
}

}  // namespace
}  // namespace soft_test
