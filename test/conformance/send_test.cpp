// Sends and receives.
#include <algorithm>
#include <array>

#include "test/conformance/sizes.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/remote_peer.h"

namespace support {
namespace {

ADAPTER_SUITE(Sends, PairTest);

TEST_P(Sends, CompleteOnBothSidesWithEveryField) {
  passive.ep.receive(passive.buffer.local(), UINT64_MAX);
  active.ep.send(active.buffer.local(0, 100), UINT64_MAX - 1);
  const auto sent = active.requests.expect_completion(UINT64_MAX - 1);
  EXPECT_EQ(sent.ep_handle, active.ep.get());
  EXPECT_EQ(sent.operation, DAT_DTO_SEND);
  EXPECT_EQ(sent.transfered_length, 100U);
  const auto received = passive.receives.expect_completion(UINT64_MAX);
  EXPECT_EQ(received.ep_handle, passive.ep.get());
  EXPECT_EQ(received.operation, DAT_DTO_RECEIVE);
  EXPECT_EQ(received.transfered_length, 100U);
}

TEST_P(Sends, OfEverySizeArriveWholeAndTouchNothingElse) {
  const Buffer source(zone, kLargestTransfer + 8);
  const Buffer target(zone, kLargestTransfer + 8);
  for (const size_t size : kTransferSizes) {
    source.fill(size, 1, size);
    passive.ep.receive(target.local(3), size);
    active.ep.send(source.local(1, size), size);
    active.requests.expect_completion(size);
    EXPECT_EQ(passive.receives.expect_completion(size).transfered_length, size);
    EXPECT_TRUE(target.holds(size, 3, size)) << size;
    EXPECT_TRUE(target.is_zero(0, 3) && target.is_zero(3 + size, 5)) << size;
  }
}

TEST_P(Sends, ReachAnotherProcessAndComeBack) {
  const RemotePeer peer(adapter_name());
  const Side side(host, {.buffer_size = kLargestTransfer});
  peer.connect_from(side);
  for (const size_t size : kTransferSizes) {
    side.buffer.fill(size, 0, size);
    peer.receive(0, size, 1);
    side.ep.send(side.buffer.local(0, size), 2);
    side.requests.expect_completion(2);
    ASSERT_EQ(peer.next_receive().event_data.dto_completion_event_data.transfered_length, size);

    side.buffer.fill(0, 0, size);
    side.ep.receive(side.buffer.local(), 3);
    peer.send(0, size, 4);
    side.receives.expect_completion(3);
    peer.next_request();
    EXPECT_TRUE(side.buffer.holds(size, 0, size)) << size;
  }
}

TEST_P(Sends, GatherAndScatterAcrossDifferentBoundaries) {
  for (const size_t unit : {3, 1000, 50'000}) {
    const Buffer source(zone, 6 * unit);
    const Buffer target(zone, 8 * unit);
    source.fill(1, 4 * unit, 2 * unit);
    source.fill(2, 0, unit);
    std::vector gather{source.local(4 * unit, unit), source.local(5 * unit, unit), source.local(0, 0),
                       source.local(0, unit)};
    if (ia.limits().max_iov_segments_per_dto == 3)
      gather = {source.local(4 * unit, 2 * unit), source.local(0, 0), source.local(0, unit)};
    std::array scatter{target.local(5 * unit, 2 * unit), target.local(0, 1), target.local(1, 3 * unit)};
    MUST(dat_ep_post_recv(passive.ep, scatter.size(), scatter.data(), cookie(1), {}));
    MUST(dat_ep_post_send(active.ep, gather.size(), gather.data(), cookie(2), {}));
    // The lists are the consumer's again.
    std::ranges::fill(gather, DAT_LMR_TRIPLET{});
    scatter = {};
    active.requests.expect_completion(2);
    EXPECT_EQ(passive.receives.expect_completion(1).transfered_length, 3 * unit);
    EXPECT_TRUE(target.holds(1, 5 * unit, 2 * unit));
    EXPECT_TRUE(target.holds(2, 0, unit));
    EXPECT_TRUE(target.is_zero(unit, 4 * unit));
  }
}

TEST_P(Sends, MayBeEmpty) {
  MUST(dat_ep_post_recv(passive.ep, 0, nullptr, cookie(1), {}));
  passive.ep.receive(passive.buffer.local(), 2);
  active.ep.send(active.buffer.local(0, 0), 3);
  MUST(dat_ep_post_send(active.ep, 0, nullptr, cookie(4), {}));
  for (const uint64_t sent : {3, 4}) EXPECT_EQ(active.requests.expect_completion(sent).transfered_length, 0U);
  for (const uint64_t received : {1, 2})
    EXPECT_EQ(passive.receives.expect_completion(received).transfered_length, 0U);
}

TEST_P(Sends, WaitForAReceive) {
  SKIP_UNLESS(ia.makes_sends_wait());
  active.buffer.fill(1);
  for (uint64_t i = 0; i < 2; ++i) active.ep.send(active.buffer.local(), i);
  active.requests.expect_quiet();
  for (uint64_t i = 0; i < 2; ++i) {
    passive.ep.receive(passive.buffer.local(), i);
    passive.receives.expect_completion(i);
    active.requests.expect_completion(i);
  }
  EXPECT_TRUE(passive.buffer.holds(1));
}

TEST_P(Sends, ThatCannotWaitForAReceiveEndTheConnection) {
  SKIP_UNLESS(!ia.makes_sends_wait());
  active.ep.send(active.buffer.local(), 1);
  passive.connection.expect_closing();
  active.connection.expect_closing();
  EXPECT_EQ(active.requests.next().event_data.dto_completion_event_data.user_cookie.as_64, 1U);
}

TEST_P(Sends, MayComeFirstFromTheAcceptingSideAndFindReceivesPostedEarly) {
  SKIP_UNLESS(!ia.supports("DAT_IB_ACTIVE_SENDS_FIRST"));
  const Side client(host);
  const Side server(host);
  const Listener listener(ia);
  client.ep.receive(client.buffer.local(), 1);
  server.ep.receive(server.buffer.local(), 2);
  client.ep.connect(listener.contact);
  server.ep.accept(listener.evd.expect_request());
  // The accepting side speaks first, before the other has read its event.
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.ep.send(server.buffer.local(0, 8), 3);
  client.receives.expect_completion(1);
  client.ep.send(client.buffer.local(0, 8), 4);
  server.receives.expect_completion(2);
}

TEST_P(Sends, LandWithNoCallByTheReceiver) {
  for (const size_t size : {8, 4096}) {
    passive.buffer.clear();
    active.buffer.fill(size);
    passive.ep.receive(passive.buffer.local(), 1);
    active.ep.send(active.buffer.local(0, size), 2);
    ASSERT_TRUE(eventually([&] { return passive.buffer.byte(size - 1) != 0; }));
    EXPECT_TRUE(passive.buffer.holds(size, 0, size));
    passive.receives.expect_completion(1);
  }
}

TEST_P(Sends, OfMixedSizesKeepTheirOrder) {
  constexpr size_t kSlot = 40'000;
  const auto size_of = [](uint64_t i) { return i % 3 == 0 ? kSlot : 8 + i; };
  const Buffer source(zone, 16 * kSlot);
  const Buffer target(zone, 16 * kSlot);
  for (uint64_t i = 0; i < 16; ++i) {
    source.fill(i, i * kSlot, size_of(i));
    passive.ep.receive(target.local(i * kSlot, kSlot), i);
  }
  for (uint64_t i = 0; i < 16; ++i) active.ep.send(source.local(i * kSlot, size_of(i)), i);
  for (uint64_t i = 0; i < 16; ++i) {
    active.requests.expect_completion(i);
    EXPECT_EQ(passive.receives.expect_completion(i).transfered_length, size_of(i));
    EXPECT_TRUE(target.holds(i, i * kSlot, size_of(i)));
  }
}

TEST_P(Sends, SuppressedShowNoEventAndGiveTheirSlotsBack) {
  for (uint64_t i = 0; i < 160; ++i) {
    const bool signalled = i % 8 == 7;
    passive.ep.receive(passive.buffer.local(), i);
    active.ep.send(active.buffer.local(0, 8), i,
                   signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
    passive.receives.expect_completion(i);
    if (signalled) active.requests.expect_completion(i);
  }
  active.requests.expect_quiet();
}

TEST_P(Sends, BeyondTheDepthAreRefusedUntilThereIsRoom) {
  const DAT_EP_ATTR granted = active.ep.query().ep_attr;
  DAT_LMR_TRIPLET segment = active.buffer.local(0, 8);
  for (int i = 0; i < granted.max_recv_dtos; ++i) active.ep.receive(segment, i);
  EXPECT_REFUSED(dat_ep_post_recv(active.ep, 1, &segment, {}, {}), DAT_INSUFFICIENT_RESOURCES);
  if (!ia.makes_sends_wait()) return;  // Nothing keeps the send queue full.
  for (int i = 0; i < granted.max_request_dtos; ++i) active.ep.send(segment, i);
  EXPECT_REFUSED(dat_ep_post_send(active.ep, 1, &segment, {}, {}), DAT_INSUFFICIENT_RESOURCES);

  passive.ep.receive(passive.buffer.local(), 0);
  active.requests.expect_completion(0);
  active.ep.send(segment, 100);
}

TEST_P(Sends, RefuseBadArguments) {
  std::vector<DAT_LMR_TRIPLET> segments(1000, active.buffer.local(0, 1));
  for (const DAT_COUNT count : {-1, 1000}) {
    EXPECT_REFUSED(dat_ep_post_send(active.ep, count, segments.data(), {}, {}), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG2);
    EXPECT_REFUSED(dat_ep_post_recv(active.ep, count, segments.data(), {}, {}), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG2);
  }
  EXPECT_REFUSED(dat_ep_post_send(active.ep, 1, nullptr, {}, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_ep_post_recv(active.ep, 1, nullptr, {}, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  const Side fresh(host);
  EXPECT_REFUSED(dat_ep_post_send(fresh.ep, 1, segments.data(), {}, {}), DAT_INVALID_STATE,
                 DAT_INVALID_STATE_EP_UNCONNECTED);
  transfer(active, passive);
}

TEST_P(Sends, WhoseLengthsOverflowAreRefused) {
  std::array segments{active.buffer.local(0, 1U << 31), active.buffer.local(0, 1U << 31),
                      active.buffer.local(0, 8)};
  EXPECT_REFUSED(dat_ep_post_send(active.ep, segments.size(), segments.data(), {}, {}), DAT_LENGTH_ERROR);
}

// The devices in software lump the faults in a message's buffers together, each version in its own way.
void expect_buffer_fault(const Side& side, const Evd& evd, uint64_t cookie_value,
                         DAT_DTO_COMPLETION_STATUS status) {
  const auto done = evd.expect(DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
  EXPECT_EQ(done.user_cookie.as_64, cookie_value);
  const Adapter& ia = side.host.ia;
  const bool lumped =
      (done.status == DAT_DTO_ERR_LOCAL_EP && (ia.is_soft_roce() || ia.is_soft_iwarp())) ||
      (done.status == DAT_DTO_ERR_TRANSPORT && ia.is_soft_iwarp()) ||
      (done.status == DAT_DTO_ERR_FLUSHED && done.operation == DAT_DTO_SEND && ia.is_soft_roce());
  EXPECT_EQ(lumped ? status : done.status, status);
}

TEST_P(Sends, TooLongForTheReceiveFailOnBothSides) {
  active.buffer.fill(1);
  passive.ep.receive(passive.buffer.local(0, 100), 1);
  passive.ep.receive(passive.buffer.local(), 2);
  active.ep.send(active.buffer.local(0, 101), 3);
  expect_buffer_fault(passive, passive.receives, 1, DAT_DTO_ERR_LOCAL_LENGTH);
  passive.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
  passive.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  const auto sent = active.requests.next().event_data.dto_completion_event_data;
  EXPECT_TRUE(sent.status != DAT_DTO_SUCCESS || ia.is_iwarp());
  active.connection.expect_closing();
  EXPECT_TRUE(passive.buffer.is_zero(100));
}

TEST_P(Sends, FromMemoryOfAnotherZoneFail) {
  const Zone other(ia);
  const Buffer foreign(other, 4096);
  passive.ep.receive(passive.buffer.local(), 1);
  active.ep.send(foreign.local(), 2);
  expect_buffer_fault(active, active.requests, 2, DAT_DTO_ERR_LOCAL_PROTECTION);
  active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  passive.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

TEST_P(Sends, IntoMemoryThatIsNotWritableFail) {
  const Buffer constant(zone, 4096, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  active.buffer.fill(1);
  passive.ep.receive(constant.local(), 1);
  active.ep.send(active.buffer.local(), 2);
  expect_buffer_fault(passive, passive.receives, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
  passive.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_TRUE(constant.is_zero());
}

// Plays one side of a ping-pong in which both sides send at once.
void exchange(const Side& side, uint64_t rounds) {
  for (uint64_t i = 0; i < rounds; ++i) {
    side.ep.send(side.buffer.local(0, 8), i);
    side.receives.expect_completion(i);
    side.ep.receive(side.buffer.local(64, 8), i + 2);
    side.requests.expect_completion(i);
  }
}

TEST_P(Sends, FlowBetweenThreadsOfOneAdapter) {
  const uint64_t rounds = scaled(200, 50'000);
  for (const Side* side : {&active, &passive}) {
    for (const uint64_t i : {0, 1}) side->ep.receive(side->buffer.local(64, 8), i);
  }
  const Worker other([&] { exchange(passive, rounds); });
  exchange(active, rounds);
}

}  // namespace
}  // namespace support
