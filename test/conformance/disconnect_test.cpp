// Ending connections, by request or by failure, and what becomes of posted work.
#include <unistd.h>

#include <algorithm>

#include "test/support/adapter_test.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"

namespace support {
namespace {

ADAPTER_SUITE(Disconnecting, PairTest);
ADAPTER_SUITE(LosingThePeer, HostTest);

void post_receives(const Side& side, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) side.ep.receive(side.buffer.local(), i);
}

void expect_flushed(const Evd& evd, uint64_t first, uint64_t end, Where where = Where()) {
  for (uint64_t i = first; i < end; ++i) evd.expect_completion(i, DAT_DTO_ERR_FLUSHED, where);
}

TEST_P(Disconnecting, GivesEachSideOneEventWhoeverAsksAndHowever) {
  for (const DAT_CLOSE_FLAGS flags : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
    for (const int askers : {1, 2, 3}) {
      const Pair pair(host);
      if ((askers & 1) != 0) pair.active.ep.disconnect(flags);
      if ((askers & 2) != 0) pair.passive.ep.disconnect(flags);
      for (const Side* side : {&pair.active, &pair.passive}) {
        const DAT_EVENT event = side->connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        EXPECT_EQ(event.event_data.connect_event_data.ep_handle, side->ep.get());
        EXPECT_EQ(side->ep.state(), DAT_EP_STATE_DISCONNECTED);
        side->ep.disconnect(flags);
      }
      pair.active.connection.expect_quiet();
      EXPECT_FALSE(pair.passive.connection.dequeue());
    }
  }
  EXPECT_FALSE(ia.async_evd().dequeue());
}

TEST_P(Disconnecting, IsRefusedWhenUnconnected) {
  const Side fresh(host);
  EXPECT_REFUSED(dat_ep_disconnect(fresh.ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE,
                 DAT_INVALID_STATE_EP_UNCONNECTED);
}

TEST_P(Disconnecting, FlushesReceivesInOrderOnBothSides) {
  post_receives(active, 8);
  post_receives(passive, 8);
  disconnect(active, passive);
  for (const Side* side : {&active, &passive}) {
    for (uint64_t i = 0; i < 8; ++i) {
      const auto flushed = side->receives.expect_completion(i, DAT_DTO_ERR_FLUSHED);
      EXPECT_EQ(flushed.ep_handle, side->ep.get());
      EXPECT_EQ(flushed.operation, DAT_DTO_RECEIVE);
    }
    side->receives.expect_quiet();
  }
}

TEST_P(Disconnecting, FlushesWaitingSendsEvenIfSuppressed) {
  SKIP_UNLESS(ia.makes_sends_wait());
  for (uint64_t i = 0; i < 8; ++i) {
    active.ep.send(active.buffer.local(0, 8), i,
                   i % 2 == 0 ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG);
  }
  disconnect(active, passive);
  expect_flushed(active.requests, 0, 8);
  active.requests.expect_quiet();
}

TEST_P(Disconnecting, FlushesASendThatThePeerLeftWaiting) {
  SKIP_UNLESS(ia.makes_sends_wait());
  active.ep.send(active.buffer.local(0, 8), 0);
  passive.ep.disconnect();
  active.connection.expect_closing();
  const auto completion = active.requests.dequeue();
  ASSERT_TRUE(completion) << "it must come before the closing event";
  EXPECT_NE(completion->event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
  active.connection.expect_quiet();
}

TEST_P(Disconnecting, FlushesWhatIsPostedAfterwards) {
  disconnect(passive, active);
  active.ep.receive(active.buffer.local(), 0);
  active.ep.send(active.buffer.local(), 1);
  active.ep.write(active.buffer.local(), passive.buffer.remote(), 2);
  active.ep.read(active.buffer.local(), passive.buffer.remote(), 3);
  expect_flushed(active.receives, 0, 1);
  expect_flushed(active.requests, 1, 4);
}

TEST_P(Disconnecting, LosesNoFlushHoweverShortTheEvd) {
  const Pair pair(host, {.depth = 500, .evd_length = 1});
  post_receives(pair.passive, 500);
  disconnect(pair.active, pair.passive);
  expect_flushed(pair.passive.receives, 0, 500);
  EXPECT_FALSE(ia.async_evd().dequeue());
}

TEST_P(Disconnecting, KeepsWhatHadArrived) {
  post_receives(passive, 4);
  for (uint64_t i = 0; i < 2; ++i) {
    active.ep.send(active.buffer.local(0, 8), i);
    active.requests.expect_completion(i);
  }
  disconnect(active, passive);
  passive.receives.expect_completion(0);
  passive.receives.expect_completion(1);
  expect_flushed(passive.receives, 2, 4);
}

TEST_P(Disconnecting, GracefullyDeliversPostedRequestsFirst) {
  SKIP_UNLESS(ia.makes_sends_wait());
  active.buffer.fill(1);
  for (uint64_t i = 0; i < 8; ++i) active.ep.send(active.buffer.local(), i);
  active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  EXPECT_EQ(active.ep.state(), DAT_EP_STATE_DISCONNECT_PENDING);
  DAT_LMR_TRIPLET segment = active.buffer.local();
  EXPECT_REFUSED(dat_ep_post_send(active.ep, 1, &segment, {}, {}), DAT_INVALID_STATE);
  active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);  // has no effect
  EXPECT_EQ(active.ep.state(), DAT_EP_STATE_DISCONNECT_PENDING);

  post_receives(passive, 8);
  for (uint64_t i = 0; i < 8; ++i) passive.receives.expect_completion(i);
  EXPECT_TRUE(passive.buffer.holds(1));
  active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (uint64_t i = 0; i < 8; ++i) active.requests.expect_completion(i);
}

TEST_P(Disconnecting, GracefullyDeliversLongMessagesThatHaveReceives) {
  const Pair pair(host, {.buffer_size = 256 << 10});
  pair.active.buffer.fill(1);
  post_receives(pair.passive, 8);
  for (uint64_t i = 0; i < 8; ++i) pair.active.ep.send(pair.active.buffer.local(), i);
  pair.active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  for (uint64_t i = 0; i < 8; ++i) {
    pair.passive.receives.expect_completion(i);
    pair.active.requests.expect_completion(i);
  }
  EXPECT_TRUE(pair.passive.buffer.holds(1));
  for (const Side* side : {&pair.active, &pair.passive})
    side->connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Disconnecting, GracefullyCanBeHurried) {
  SKIP_UNLESS(ia.makes_sends_wait());
  active.ep.send(active.buffer.local(0, 8), 0);
  active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  active.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
  EXPECT_EQ(active.ep.state(), DAT_EP_STATE_DISCONNECTED);
  active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(active.requests, 0, 1);
  active.connection.expect_quiet();
}

CHILD_ROLE(drains_in_vain) {
  const Host host(argument);
  const Pair pair(host);
  pair.active.ep.send(pair.active.buffer.local(0, 8), 0);
  const auto start = Clock::now();
  pair.active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  pair.active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  parent.tell(microseconds_since(start));
  expect_flushed(pair.active.requests, 0, 1);
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Disconnecting, GracefullyTurnsAbruptWithoutProgress) {
  SKIP_UNLESS(ia.makes_sends_wait());
  Child child("drains_in_vain", adapter_name(), {"DAPL_DRAIN_TIME_MS=150"});
  EXPECT_GE(child.hear<uint64_t>(), 150'000U);
  EXPECT_EQ(child.wait(), 0);
}

TEST_P(Disconnecting, AFailedRequestBreaksOnceFlushesTheRestAndIsLoggedOnce) {
  SKIP_UNLESS(!ia.is_iwarp());  // There a write completes before it can fail.
  const DAT_RMR_TRIPLET revoked = Buffer(zone, 4096).remote();
  const Capture log(STDERR_FILENO);
  post_receives(active, 2);
  active.ep.write(active.buffer.local(), passive.buffer.remote(), 0);
  active.ep.write(active.buffer.local(), revoked, 1, DAT_COMPLETION_SUPPRESS_FLAG);
  active.ep.write(active.buffer.local(), passive.buffer.remote(), 2);
  active.ep.send(active.buffer.local(), 3);

  active.requests.expect_completion(0);
  EXPECT_EQ(active.requests.expect_completion(1, DAT_DTO_ERR_REMOTE_ACCESS).operation, DAT_DTO_RDMA_WRITE);
  expect_flushed(active.requests, 2, 4);
  expect_flushed(active.receives, 0, 2);
  const DAT_EVENT broken = active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_EQ(broken.event_data.connect_event_data.ep_handle, active.ep.get());
  EXPECT_EQ(active.ep.state(), DAT_EP_STATE_DISCONNECTED);
  passive.connection.expect_closing();
  active.connection.expect_quiet();

  const std::string text = log.text();
  EXPECT_MENTIONS(text, "RDMA write with peer " + ipv4_text(ia.address()));
  EXPECT_MENTIONS(text, "failed: remote access error");
  EXPECT_EQ(text.find("0.0.0.0"), std::string::npos) << text;
  EXPECT_LE(std::count(text.begin(), text.end(), '\n'), 2) << "one line for each side at most:\n" << text;
}

TEST_P(LosingThePeer, DisconnectDoesNotWaitForOneThatIsStopped) {
  const RemotePeer peer(adapter_name());
  const Side side(host);
  peer.connect_from(side);
  side.ep.receive(side.buffer.local(), 0);
  peer.stop();
  side.ep.disconnect();
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(side.receives, 0, 1);
  peer.resume();
  EXPECT_EQ(peer.next_connection_event().event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
  side.connection.expect_quiet();
}

// The child's own settings make a lost peer cost milliseconds where only retries reveal it.
CHILD_ROLE(outlives_its_peer) {
  const Host host(argument);
  RemotePeer peer(argument);
  const Side side(host);
  peer.connect_from(side);
  post_receives(side, 2);
  for (uint64_t i = 0; i < 4; ++i) side.ep.send(side.buffer.local(0, 8), i);
  peer.kill();

  const auto first = side.requests.expect(DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
  EXPECT_EQ(first.user_cookie.as_64, 0U);
  EXPECT_NE(first.status, DAT_DTO_SUCCESS);
  expect_flushed(side.requests, 1, 4);
  expect_flushed(side.receives, 0, 2);
  EXPECT_EQ(side.connection.expect_closing().event_data.connect_event_data.ep_handle, side.ep.get());
  side.connection.expect_quiet();
}

TEST_P(LosingThePeer, KilledWithSendsPendingEndsTheConnectionOnce) {
  SKIP_UNLESS(ia.makes_sends_wait());
  EXPECT_EQ(Child("outlives_its_peer", adapter_name(), {"DAPL_ACK_TIMER=15", "DAPL_ACK_RETRY=3"}).wait(), 0);
}

TEST_P(LosingThePeer, KilledWhileIdleIsNoticed) {
  // UD CM keeps nothing open that the peer's death would close.
  SKIP_UNLESS(ia.attribute("DAT_IB_PROVIDER_NAME") != "UCM");
  RemotePeer peer(adapter_name());
  const Side side(host);
  peer.connect_from(side);
  peer.kill();
  side.connection.expect_closing();
}

TEST_P(LosingThePeer, ACompletedSendArrivesThoughItsSenderExitsAtOnce) {
  RemotePeer peer(adapter_name());
  const Side side(host, {.buffer_size = 256 << 10});
  peer.connect_from(side);
  side.ep.receive(side.buffer.local(), 1);
  peer.fill(2, 0, side.buffer.size());
  peer.send(0, side.buffer.size(), 3);
  ASSERT_EQ(peer.next_request().event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(peer.exit_at_once(), 0);
  side.receives.expect_completion(1);
  EXPECT_TRUE(side.buffer.holds(2));
}

}  // namespace
}  // namespace support
