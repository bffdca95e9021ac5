// States of a channel that take a long job, or luck, to reach through the API.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include "soft/progress.h"
#include "soft/tcp/tcp_channel.h"
#include "test/soft/test_peer.h"

namespace soft_test {
namespace {

using dapl::soft::Frame;
using dapl::soft::FrameType;

// Counts wrap, so one that is 2^31 requests old would read as an acknowledgement of the future.
TEST(RingChannels, KeepTheirLastWordAsNewAsTheirFrames) {
  const support::Host host("ofa-v2-soft");
  const support::Side side(host);
  TestPeer peer(Medium::Rings, side);
  peer.send({.type = FrameType::Write});
  EXPECT_EQ(peer.next_frame().acknowledged, 1U);
  EXPECT_EQ(peer.last_word(), 1U);
}

struct IdleOwner final : dapl::soft::Pollable {
  bool advance(bool /*patient*/) noexcept override { return false; }
  bool park() noexcept override { return true; }
};

// As when the peer refuses a message for want of a receive while the socket is full.
TEST(TcpChannels, StopAskingForRoomWhenTheRefusedFrameIsNoLongerWanted) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), 0);
  const dapl::Descriptor far_end(ends[1], "socketpair");
  dapl::soft::SocketSet sockets;
  IdleOwner owner;
  dapl::soft::TcpChannel channel(sockets, dapl::Descriptor(ends[0], "socketpair"));
  channel.start(owner);
  const auto woken = [&] {
    bool any = false;
    sockets.check([&](dapl::soft::Pollable&) { any = true; });
    return any;
  };

  Frame frame{.type = FrameType::Send};
  while (channel.write(frame, {}, 0) == sizeof frame) continue;
  EXPECT_TRUE(channel.park());
  EXPECT_FALSE(woken());
  while (recv(far_end.get(), &frame, sizeof frame, 0) > 0) continue;
  EXPECT_TRUE(woken());
  EXPECT_TRUE(channel.park());
  EXPECT_FALSE(woken());
}

}  // namespace
}  // namespace soft_test
