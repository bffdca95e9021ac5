// What moves, and which frames it takes, through the whole library. poller_test.cpp has the pollers' rules.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "test/soft/held_event_thread.h"
#include "test/soft/test_peer.h"

namespace soft_test {
namespace {

using namespace support;
using dapl::soft::Frame;
using dapl::soft::FrameType;

constexpr DAT_RMR_TRIPLET kSomewhere{0x1000, 1 << 20, 1};

class OnTcp : public testing::Test {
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
  TestPeer peer{Medium::Tcp, side};
};

// Enough for a stream to begin.
constexpr uint64_t kPingPongs = 500;

// Only dequeues can move anything here.
TEST(PingPongOnRings, ASendThatHasBeenReceivedCompletesWithinSixteenDequeues) {
  const Host host("ofa-v2-soft");
  const Pair pair(host);
  const HeldEventThread held(host);
  for (uint64_t round = 1; round <= kPingPongs; ++round) {
    // One message in seven gets no answer.
    const bool forth = round % 2 == 0 || round % 7 == 0;
    const Side& from = forth ? pair.active : pair.passive;
    const Side& to = forth ? pair.passive : pair.active;
    to.ep.receive(to.buffer.local(0, 8), round);
    from.ep.send(from.buffer.local(8, 8), round);
    ASSERT_TRUE(to.receives.dequeue()) << round;
    for (int dequeues = 1; !from.requests.dequeue(); ++dequeues) ASSERT_LT(dequeues, 16) << round;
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

TEST_F(OnTcp, RequestsFollowShortReadsAndAtomicsWithoutARoundTrip) {
  constexpr int kRounds = dapl::soft::kMaxRdAtomics / 2;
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

// The kernel would send an acknowledgement that it holds only after 200 ms.
TEST_F(OnTcp, AMessageIsAcknowledgedBeforeItsConsumerSeesIt) {
  const HeldEventThread held(host);
  for (uint32_t round = 1; round <= kPingPongs; ++round) {
    side.ep.receive(side.buffer.local(), round);
    peer.send({.type = FrameType::Send});
    ASSERT_TRUE(eventually([&] { return side.receives.dequeue().has_value(); }));
    ASSERT_EQ(peer.unsent_bytes_of_other_side(), 0) << round;
    ASSERT_EQ(peer.next_frame().acknowledged, round);
  }
}

TEST(SharedReceives, EachInvitesOneSenderAndAnInvitationThatIsNotUsedPassesOn) {
  constexpr size_t kSenders = 8;
  const Host host("ofa-v2-soft-tcp");
  DAT_SRQ_ATTR attributes{.max_recv_dtos = 4, .max_recv_iov = 1};
  Handle srq(dat_srq_free);
  MUST(dat_srq_create(host.ia, host.zone, &attributes, srq.out()));
  std::deque<Side> sides;
  std::deque<TestPeer> peers;
  for (size_t i = 0; i < kSenders; ++i) {
    peers.emplace_back(Medium::Tcp, sides.emplace_back(host, SideOptions{.srq = srq}))
        .send({.type = FrameType::Send});
    ASSERT_EQ(peers.back().next_frame().type, FrameType::RnrNak);
  }
  {
    const HeldEventThread held(host);
    for (size_t posted = 1; posted <= 2; ++posted) {
      DAT_LMR_TRIPLET into = sides[0].buffer.local();
      MUST(dat_srq_post_recv(srq, 1, &into, cookie(posted)));
      EXPECT_EQ(peers[posted - 1].next_frame().type, FrameType::Resume);
      EXPECT_TRUE(std::ranges::none_of(peers, &TestPeer::has_input));
    }
  }
  EXPECT_EQ(peers.back().next_frame().type, FrameType::Resume);
  peers.back().send({.type = FrameType::Send, .flags = Frame::kResent});
  sides.back().receives.expect_completion(1);
}

TEST_F(OnTcp, AWriteLandsWhetherOrNotTheTargetHasPolled) {
  for (uint64_t round = 1; round <= 40; ++round) {
    poll(round % 2 == 0 ? 20 : 0);
    expect_write_to_land(round);
  }
}

}  // namespace
}  // namespace soft_test
