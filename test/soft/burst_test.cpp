// Bursts of posts over TCP. The event thread is held in a proxy agent throughout, so no timer helps a frame
// on.
#include <gtest/gtest.h>

#include <atomic>

#include "test/soft/test_peer.h"
#include "test/support/background_call.h"

namespace soft_test {
namespace {

using namespace support;
using dapl::soft::Frame;
using dapl::soft::FrameType;

class HeldEventThread {
 public:
  explicit HeldEventThread(const Host& host) : cno_(host.ia), evd_(host.ia, DAT_EVD_SOFTWARE_FLAG, 1, cno_) {
    MUST(dat_cno_modify_agent(cno_, {this, stay}));
    const DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
    MUST(dat_evd_post_se(evd_, &event));
    if (!eventually([this] { return held_.load(); })) fail("the agent is not called");
  }
  HeldEventThread(const HeldEventThread&) = delete;
  HeldEventThread& operator=(const HeldEventThread&) = delete;
  ~HeldEventThread() {
    held_ = false;
    dat_cno_modify_agent(cno_, {});  // waits for the agent
  }

 private:
  static void stay(DAT_PVOID self, DAT_EVD_HANDLE /*evd*/) {
    std::atomic<bool>& held = static_cast<HeldEventThread*>(self)->held_;
    for (held = true; held;) pause_for(1000);
  }

  std::atomic<bool> held_ = false;
  const Cno cno_;
  const Evd evd_;
};

class TcpBurst : public testing::Test {
 protected:
  static constexpr int kPostsBeforeABurst = 3;

  // Leaves the connection in a stream, with nothing in flight. On a busy host that can take several tries.
  void SetUp() override {
    ASSERT_TRUE(eventually([this] {
      for (int i = 0; i < 16; ++i) take_write_from_peer();
      post(kPostsBeforeABurst + 1);
      const bool in_stream = peer.other_side_batches();
      acknowledge_all();
      return in_stream;
    }));
  }

  void post(int count, size_t size = 40) {
    for (int i = 0; i < count; ++i, ++posted_)
      side.ep.write(side.buffer.local(0, size), {0x1000, 1 << 20, 1}, 1, DAT_COMPLETION_SUPPRESS_FLAG);
  }
  Frame next_request() {
    ++taken_;
    return peer.next_request();
  }
  void poll_idly() const { EXPECT_FALSE(side.receives.dequeue()); }

  void take_write_from_peer() {
    const uint64_t word = ++words_;
    const DAT_RMR_TRIPLET target = side.buffer.remote(0, sizeof word);
    peer.send({.type = FrameType::Write,
               .acknowledged = taken_,
               .size = sizeof word,
               .length = sizeof word,
               .key = target.rmr_context,
               .address = target.virtual_address},
              {reinterpret_cast<const char*>(&word), sizeof word});
    for (const auto start = Clock::now(); side.buffer.word(0) != word; side.receives.dequeue()) {
      if (microseconds_since(start) > event_timeout()) fail("the peer's write does not land");
    }
  }
  void acknowledge_all() {
    poll_idly();
    while (taken_ != posted_) next_request();
    take_write_from_peer();
    poll_idly();
  }

  const Host host{"ofa-v2-soft"};
  const Side side{host, {.buffer_size = 1 << 20, .depth = 128, .evd_length = 256}};
  TestPeer peer{Medium::Tcp, side};

 private:
  const HeldEventThread held_{host};
  uint32_t posted_ = 0;
  uint32_t taken_ = 0;
  uint64_t words_ = 0;
};

TEST_F(TcpBurst, BeginsOnlyAfterSeveralPostsInARow) {
  for (int round = 0; round < 4; ++round) {
    post(kPostsBeforeABurst);
    EXPECT_FALSE(peer.other_side_batches());
    poll_idly();
  }
  post(kPostsBeforeABurst + 1);
  EXPECT_TRUE(peer.other_side_batches());
}

TEST_F(TcpBurst, EachFrameAsksForTheAnswerThatReleasesTheNext) {
  constexpr int kPosts = 64;
  post(kPostsBeforeABurst + kPosts);
  ASSERT_TRUE(peer.other_side_batches());
  for (int i = 0; i < kPostsBeforeABurst; ++i) next_request();
  for (int i = 0; i < kPosts; ++i) {
    ASSERT_EQ(next_request().flags, Frame::kAckRequest) << i;
    peer.send({.type = FrameType::Acknowledge});
  }
}

TEST_F(TcpBurst, EndsWithAnIdlePoll) {
  post(8);
  poll_idly();
  EXPECT_FALSE(peer.other_side_batches());
}

TEST_F(TcpBurst, EndsWithAWait) {
  post(8);
  const EvdWaiter waiter(side.receives);
  EXPECT_FALSE(peer.other_side_batches());
}

TEST_F(TcpBurst, EndsWithALongRequest) {
  post(8);
  post(1, 32 << 10);
  EXPECT_FALSE(peer.other_side_batches());
}

TEST_F(TcpBurst, EndsWithAReplyThatThePeerWaitsFor) {
  post(8);
  const DAT_RMR_TRIPLET source = side.buffer.remote(0, 8);
  peer.send(
      {.type = FrameType::Read, .length = 8, .key = source.rmr_context, .address = source.virtual_address});
  side.receives.dequeue();
  EXPECT_FALSE(peer.other_side_batches());
}

TEST_F(TcpBurst, EndsBeforeTheSocketIsCorked) {
  post(8);
  for (int i = 0; i < 2; ++i) take_write_from_peer();
  EXPECT_FALSE(peer.other_side_batches());
}

}  // namespace
}  // namespace soft_test
