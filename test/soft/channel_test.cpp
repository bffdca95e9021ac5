// States of a channel that take a long job, or luck, to reach through the API.
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <ctime>
#include <sstream>

#include "test/soft/sandbox.h"
#include "test/soft/test_peer.h"
#include "test/support/background_call.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"

namespace soft_test {
namespace {

using dapl::soft::Frame;
using dapl::soft::FrameType;

// Counts wrap, so one that is 2^31 requests old would read as an acknowledgement of the future.
TEST(RingChannels, KeepTheirPublishedAckAsNewAsTheirFrames) {
  const support::Host host("ofa-v2-soft");
  const support::Side side(host);
  TestPeer peer(Medium::Rings, side);
  peer.send({.type = FrameType::Write});
  peer.send({.type = FrameType::Acknowledge, .flags = Frame::kAckRequest});
  EXPECT_EQ(peer.next_frame().acknowledged, 1U);
  EXPECT_EQ(peer.published_ack(), 1U);
}

TEST(RingChannels, RepeatAWakeUpThatFoundNoMemory) {
  const support::Host sender("ofa-v2-soft");
  const support::Host receiver("ofa-v2-soft");
  const support::Pair pair(sender, receiver);
  pair.active.buffer.fill(1);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  support::Worker([&] {
    starve_sends_of_this_thread();
    pair.active.ep.send(pair.active.buffer.local(0, 1), 2);
  }).join();
  EXPECT_TRUE(support::eventually([&] { return pair.passive.buffer.byte(0) == pair.active.buffer.byte(0); }));
  pair.active.requests.expect_completion(2);
}

// Of the mapping that has most.
size_t resident_shared_kib() {
  std::istringstream mappings(support::read_file("/proc/self/smaps"));
  size_t most = 0;
  bool ours = false;
  for (std::string word; mappings >> word;) {
    if (word == "/memfd:dapl-soft") ours = true;
    size_t resident = 0;
    if (word == "Rss:" && std::exchange(ours, false)) mappings >> resident;
    most = std::max(most, resident);
  }
  return most;
}

TEST(RingChannels, GiveTheirPagesBackWhenIdleAndThenWorkAsBefore) {
  constexpr size_t kLength = 30'000;
  const support::Host host("ofa-v2-soft");
  const support::Pair pair(host, {.buffer_size = kLength});
  for (int burst = 0; burst < 2; ++burst) {
    size_t busiest = 0;
    for (int i = 0; i < 300; ++i) {
      transfer(pair.active, pair.passive, kLength);
      transfer(pair.passive, pair.active, kLength);
      if (i % 50 == 0) busiest = std::max(busiest, resident_shared_kib());
    }
    EXPECT_GT(busiest, 400U);
    const size_t pages = 12 * sysconf(_SC_PAGESIZE) / 1024;
    EXPECT_TRUE(support::eventually([&] { return resident_shared_kib() <= pages; })) << resident_shared_kib();
  }
}

// The kernel would raise SIGBUS for a page that it cannot account for when it is first touched.
TEST(RingChannels, ReserveTheirPagesOnlyUnderStrictOvercommit) {
  if (!can_make_namespaces()) GTEST_SKIP() << "this system does not let us make namespaces";
  for (const char mode : {'0', '2'}) {
    std::optional<support::Host> host;
    support::Worker([&] {
      pretend_overcommit_mode_in_this_thread(mode);
      host.emplace("ofa-v2-soft");
    }).join();
    const support::Side side(host.value());
    const TestPeer peer(Medium::Rings, side);
    EXPECT_EQ(peer.reserved_bytes() >= sizeof(dapl::soft::SharedConnection), mode == '2');
  }
}

// A stopped reader has neither taken nor released its frames.
TEST(RingChannels, KeepWhatIsUnreadWhileIdle) {
  constexpr size_t kLength = 30'000;
  const support::RemotePeer peer("ofa-v2-soft");
  const support::Host host("ofa-v2-soft");
  const support::Side side(host, {.buffer_size = kLength});
  peer.connect_from(side);
  side.buffer.fill(1);
  for (int i = 0; i < 19; ++i) peer.receive(i * kLength, kLength, i);
  for (int i = 0; i < 16; ++i) {
    side.ep.send(side.buffer.local(), i);
    side.requests.expect_completion(i);
  }
  peer.stop();
  for (int i = 16; i < 19; ++i) side.ep.send(side.buffer.local(), i);
  const size_t limit = 216 + sysconf(_SC_PAGESIZE) / 1024;  // only whole pages go back
  EXPECT_TRUE(support::eventually([&] { return resident_shared_kib() < limit; })) << resident_shared_kib();
  peer.resume();
  for (int i = 16; i < 19; ++i) side.requests.expect_completion(i);
  for (int i = 0; i < 19; ++i) EXPECT_TRUE(peer.holds(1, i * kLength, kLength)) << i;
}

// The socket was full when the peer refused the message. If we went on asking for room, a writable socket
// would keep the event thread busy for ever.
TEST(TcpChannels, StopAskingForRoomWhenTheRefusedFrameIsNoLongerWanted) {
  const support::RemotePeer peer("ofa-v2-soft-tcp");
  const support::Host host("ofa-v2-soft-tcp");
  const support::Side side(host, {.buffer_size = 32 << 20});
  peer.connect_from(side);
  side.ep.send(side.buffer.local(), 1);
  EXPECT_TRUE(support::eventually([] {
    const std::clock_t before = std::clock();
    support::pause_for(support::kQuietTime);
    return std::clock() - before < CLOCKS_PER_SEC / 1000;
  }));
}

}  // namespace
}  // namespace soft_test
