// Shared receive queues and watermarks.
#include <memory>
#include <set>

#include "test/support/adapter_test.h"

namespace support {
namespace {

constexpr DAT_COUNT kSrqDepth = 8;
constexpr size_t kSlot = 64;

// A server that takes its receives from the queue, and a client of its own.
struct Link {
  Link(const Host& host, DAT_SRQ_HANDLE srq) : client(host), server(host, {.srq = srq}) {
    connect(client, server);
  }

  void deliver(unsigned seed) const {
    client.buffer.fill(seed);
    client.ep.send(client.buffer.local(0, kSlot), seed);
    client.requests.expect_completion(seed);
  }

  Side client;
  Side server;
};

class SharedQueues : public HostTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS(ia.provider().srq_supported);
    DAT_SRQ_ATTR attributes{kSrqDepth, 2, DAT_SRQ_LW_DEFAULT};
    MUST(dat_srq_create(ia, zone, &attributes, srq.out()));
    link = std::make_unique<Link>(host, srq);
  }

  // Each buffer's cookie is the number of its slot.
  void post(int count) {
    for (; count > 0; --count, ++posted) {
      DAT_LMR_TRIPLET slot = slots.local(posted * kSlot, kSlot);
      MUST(dat_srq_post_recv(srq, 1, &slot, cookie(posted)));
    }
  }

  DAT_SRQ_PARAM query() const {
    DAT_SRQ_PARAM parameters{};
    MUST(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters));
    return parameters;
  }

  void expect_async(DAT_HANDLE about, DAT_COUNT reason) const {
    const auto data = ia.async_evd().next().event_data.asynch_error_event_data;
    EXPECT_EQ(data.dat_handle, about);
    EXPECT_EQ(data.reason, reason);
  }

  Buffer slots{zone, 256 * kSlot};
  uint64_t posted = 0;
  Handle srq{dat_srq_free};
  std::unique_ptr<Link> link;
};
ON_EVERY_ADAPTER(SharedQueues);

TEST_P(SharedQueues, ServeSeveralEndpointsAndNameEach) {
  const Link second(host, srq);
  post(kSrqDepth);
  for (unsigned i = 0; i < 3 * kSrqDepth; ++i) {
    const Link& used = i % 3 == 0 ? second : *link;
    used.deliver(i);
    const auto received = used.server.receives.expect_completion(i);
    EXPECT_EQ(received.ep_handle, used.server.ep.get());
    EXPECT_EQ(received.transfered_length, kSlot);
    EXPECT_TRUE(slots.holds(i, i * kSlot, kSlot));
    post(1);
  }
  transfer(link->server, link->client);
}

TEST_P(SharedQueues, MakeASendWaitWhileEmpty) {
  SKIP_UNLESS(ia.makes_sends_wait());
  link->client.ep.send(link->client.buffer.local(0, kSlot), 1);
  link->server.receives.expect_quiet();
  post(1);
  link->server.receives.expect_completion(0);
  link->client.requests.expect_completion(1);
}

TEST_P(SharedQueues, QueryFollowsTheBuffers) {
  EXPECT_EQ(query().ia_handle, ia.get());
  EXPECT_EQ(query().pz_handle, zone.get());
  EXPECT_EQ(query().srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_GE(query().max_recv_dtos, kSrqDepth);
  EXPECT_GE(query().max_recv_iov, 2);
  EXPECT_EQ(link->server.ep.query().srq_handle, srq.get());
  post(3);
  EXPECT_EQ(query().available_dto_count, 3);
  link->deliver(1);
  EXPECT_TRUE(eventually([this] { return query().available_dto_count == 2; }));
  EXPECT_EQ(query().outstanding_dto_count, 3);
  link->server.receives.expect_completion(0);
  EXPECT_EQ(query().outstanding_dto_count, 2);
}

TEST_P(SharedQueues, RefuseBadArguments) {
  DAT_SRQ_HANDLE created = nullptr;
  for (DAT_SRQ_ATTR attributes : {DAT_SRQ_ATTR{0, 1, 0}, {INT32_MAX, 1, 0}, {4, -1, 0}, {4, INT32_MAX, 0}}) {
    EXPECT_REFUSED(dat_srq_create(ia, zone, &attributes, &created), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  }
  EXPECT_REFUSED(dat_srq_create(ia, zone, nullptr, &created), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  DAT_SRQ_ATTR sound{4, 1, DAT_SRQ_LW_DEFAULT};
  EXPECT_REFUSED(dat_srq_create(ia, nullptr, &sound, &created), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ);
  EXPECT_REFUSED(dat_srq_create(ia, zone, &sound, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  const Side& side = link->server;
  EXPECT_REFUSED(
      dat_ep_create_with_srq(ia, zone, side.receives, side.requests, side.connection, srq, nullptr, nullptr),
      DAT_INVALID_PARAMETER, DAT_INVALID_ARG8);
  EXPECT_REFUSED(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_srq_resize(srq, 0), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_srq_set_lw(srq, query().max_recv_dtos + 1), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_ep_set_watermark(link->server.ep, -5, 1), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);

  DAT_LMR_TRIPLET slot = slots.local(0, kSlot);
  EXPECT_REFUSED(dat_srq_post_recv(srq, -1, &slot, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_srq_post_recv(srq, 1, nullptr, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_NE(dat_ep_post_recv(link->server.ep, 1, &slot, {}, {}), DAT_SUCCESS);
  post(query().max_recv_dtos);
  EXPECT_REFUSED(dat_srq_post_recv(srq, 1, &slot, {}), DAT_INSUFFICIENT_RESOURCES);
}

TEST_P(SharedQueues, AreFreedOnlyWhenNoEndpointUsesThem) {
  post(4);
  link->deliver(1);
  EXPECT_REFUSED(dat_srq_free(srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
  link->server.ep.free();
  MUST(dat_srq_free(srq));
  if (const auto unread = link->server.receives.dequeue()) {
    EXPECT_EQ(unread->event_data.dto_completion_event_data.user_cookie.as_64, 0U);
  }
}

TEST_P(SharedQueues, GiveEveryBufferBackHoweverShortTheEvdAndWheneverEndpointsAreFreed) {
  constexpr int kEndpoints = 4;
  constexpr int kMessagesEach = 8;
  constexpr int kBuffers = kEndpoints * kMessagesEach + 2;
  Handle deep(dat_srq_free);
  DAT_SRQ_ATTR attributes{kBuffers, 1, DAT_SRQ_LW_DEFAULT};
  MUST(dat_srq_create(ia, zone, &attributes, deep.out()));
  for (uint64_t i = 0; i < kBuffers; ++i) {
    DAT_LMR_TRIPLET slot = slots.local(i * kSlot, kSlot);
    MUST(dat_srq_post_recv(deep, 1, &slot, cookie(i)));
  }
  const auto available = [&] {
    DAT_SRQ_PARAM parameters{};
    MUST(dat_srq_query(deep, DAT_SRQ_FIELD_ALL, &parameters));
    return parameters.available_dto_count;
  };

  const Evd short_evd(ia, DAT_EVD_DTO_FLAG, kMessagesEach);
  const DAT_EP_ATTR endpoint_depths = endpoint_attributes(ia);
  for (int round = 1; round <= kEndpoints; ++round) {
    const Side client(host);
    const Listener listener(ia);
    const Evd connection(ia, DAT_EVD_CONNECTION_FLAG);
    const Endpoint server(zone, short_evd, link->server.requests, connection, &endpoint_depths, deep);
    client.ep.connect(listener.contact);
    server.accept(listener.evd.expect_request());
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    for (int i = 0; i < kMessagesEach; ++i) client.ep.send(client.buffer.local(0, kSlot), i);
    ASSERT_TRUE(eventually([&] { return available() == kBuffers - round * kMessagesEach; }));
  }

  // The events outlive the queue too.
  deep.free();
  std::multiset<uint64_t> returned;
  while (const auto event = short_evd.dequeue())
    returned.insert(event->event_data.dto_completion_event_data.user_cookie.as_64);
  EXPECT_EQ(std::ssize(returned), kEndpoints * kMessagesEach);
  for (const uint64_t buffer : returned) EXPECT_EQ(returned.count(buffer), 1U);
}

TEST_P(SharedQueues, ResizeLosesNoBuffer) {
  post(kSrqDepth);
  EXPECT_REFUSED(dat_srq_resize(srq, kSrqDepth - 1), DAT_INVALID_STATE);
  if (!ia.makes_sends_wait() && dat_srq_resize(srq, 5 * kSrqDepth) != DAT_SUCCESS) {
    // The device's queue cannot grow, and no receive can wait outside it.
    EXPECT_EQ(query().max_recv_dtos, kSrqDepth);
    MUST(dat_srq_resize(srq, kSrqDepth));
    return;
  }
  MUST(dat_srq_resize(srq, 5 * kSrqDepth));
  EXPECT_GE(query().max_recv_dtos, 5 * kSrqDepth);
  post(4 * kSrqDepth);
  for (unsigned i = 0; i < 5 * kSrqDepth; ++i) {
    link->deliver(i);
    link->server.receives.expect_completion(i);
  }
  MUST(dat_srq_resize(srq, 2));
  post(1);
  link->deliver(1);
  link->server.receives.expect_completion(5 * kSrqDepth);
}

TEST_P(SharedQueues, WarnOncePerSettingOfTheLowWatermark) {
  SKIP_UNLESS(ia.provider().srq_watermarks_supported != 0);
  post(4);
  MUST(dat_srq_set_lw(srq, 3));
  EXPECT_EQ(query().low_watermark, 3);
  EXPECT_REFUSED(dat_srq_resize(srq, 2), DAT_INVALID_STATE);
  link->deliver(1);
  ia.async_evd().expect_quiet();
  link->deliver(2);
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  link->deliver(3);
  ia.async_evd().expect_quiet();

  MUST(dat_srq_set_lw(srq, 3));  // Already below it.
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

TEST_P(SharedQueues, WarningsThatOverflowTheAsynchronousEvdLeaveItUsable) {
  SKIP_UNLESS(ia.provider().srq_watermarks_supported != 0);
  const int length = ia.async_evd().query().evd_qlen;
  for (int i = 0; i < 2 * length; ++i) MUST(dat_srq_set_lw(srq, 1));
  for (int i = 0; i < length; ++i) expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  ia.async_evd().expect(DAT_ASYNC_ERROR_EVD_OVERFLOW);
  MUST(dat_srq_set_lw(srq, 1));
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

TEST_P(SharedQueues, WarnOfAnEndpointAboveItsSoftWatermark) {
  SKIP_UNLESS(ia.provider().srq_watermarks_supported != 0);
  post(kSrqDepth);
  MUST(dat_ep_set_watermark(link->server.ep, 2, DAT_WATERMARK_INFINITE));
  link->deliver(1);
  link->deliver(2);
  ia.async_evd().expect_quiet();
  link->deliver(3);
  expect_async(link->server.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  link->deliver(4);
  ia.async_evd().expect_quiet();
  EXPECT_EQ(link->server.ep.state(), DAT_EP_STATE_CONNECTED);
}

TEST_P(SharedQueues, BreakAnEndpointAboveItsHardWatermark) {
  SKIP_UNLESS(ia.provider().srq_watermarks_supported != 0);
  post(kSrqDepth);
  MUST(dat_ep_set_watermark(link->server.ep, DAT_WATERMARK_INFINITE, 2));
  link->deliver(1);
  link->deliver(2);
  link->server.connection.expect_quiet();
  link->client.ep.send(link->client.buffer.local(0, kSlot), 3);
  link->server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  link->client.connection.expect_closing();
}

TEST_P(SharedQueues, TellWhenAnEndpointWillTakeNoMoreAndKeepTheirBuffers) {
  post(2);
  disconnect(link->client, link->server);
  const DAT_EVENT event = ia.async_evd().expect(DAT_ASYNC_ERROR_EP_BROKEN);
  EXPECT_EQ(event.event_data.asynch_error_event_data.dat_handle, link->server.ep.get());
  ia.async_evd().expect_quiet();
  EXPECT_FALSE(link->server.receives.dequeue());

  const Link second(host, srq);
  second.deliver(1);
  second.server.receives.expect_completion(0);
}

TEST_P(SharedQueues, ServeAnEndpointOfAnotherZoneOnlyWhereThatIsReported) {
  const Zone other(ia);
  const Side& side = link->server;
  const DAT_EP_ATTR attributes = endpoint_attributes(ia);
  Handle ep(dat_ep_free);
  const DAT_RETURN result = dat_ep_create_with_srq(ia, other, side.receives, side.requests, side.connection,
                                                   srq, &attributes, ep.out());
  EXPECT_EQ(result == DAT_SUCCESS, ia.provider().srq_ep_pz_difference_supported == DAT_TRUE);
}

}  // namespace
}  // namespace support
