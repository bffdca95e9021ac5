// Event dispatchers as queues. Blocking is in wait_test.cpp.
#include <array>

#include "test/support/adapter_test.h"

namespace support {
namespace {

ADAPTER_SUITE(Evds, HostTest);

// Gives how many events that took.
int fill_up(const Evd& evd) {
  const int length = evd.query().evd_qlen;
  for (int i = 0; i < length; ++i) evd.post_software_event(i);
  return length;
}

TEST_P(Evds, QueryShowsHowTheyWereMade) {
  const Cno cno(ia);
  const Evd evd(ia, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, 100, cno);
  const DAT_EVD_PARAM parameters = evd.query();
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_GE(parameters.evd_qlen, 100);
  EXPECT_EQ(parameters.cno_handle, cno.get());
  EXPECT_EQ(parameters.evd_flags, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
  EXPECT_EQ(parameters.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
  MUST(dat_evd_disable(evd));
  MUST(dat_evd_set_unwaitable(evd));
  EXPECT_EQ(evd.query().evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
}

TEST_P(Evds, RefuseBadArguments) {
  DAT_EVD_HANDLE created = nullptr;
  for (const DAT_COUNT length : {0, -1}) {
    EXPECT_REFUSED(dat_evd_create(ia, length, nullptr, DAT_EVD_DTO_FLAG, &created), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG2);
  }
  EXPECT_REFUSED(dat_evd_create(ia, 4, nullptr, DAT_EVD_ASYNC_FLAG, &created), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_evd_create(ia, 4, nullptr, DAT_EVD_DTO_FLAG, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);

  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG);
  const DAT_EVENT forged{.event_number = DAT_DTO_COMPLETION_EVENT};
  EXPECT_REFUSED(dat_evd_query(evd, DAT_EVD_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_evd_dequeue(evd, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_evd_post_se(evd, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_evd_post_se(evd, &forged), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_evd_resize(evd, 0), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

TEST_P(Evds, MixExactlyTheStreamsThatAreReported) {
  constexpr std::array kStreams{DAT_EVD_SOFTWARE_FLAG,   DAT_EVD_CR_FLAG,       DAT_EVD_DTO_FLAG,
                                DAT_EVD_CONNECTION_FLAG, DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG};
  for (size_t row = 0; row < kStreams.size(); ++row) {
    for (size_t column = 0; column < row; ++column) {
      Handle evd(dat_evd_free);
      const DAT_RETURN result = dat_evd_create(ia, 4, nullptr, kStreams[row] | kStreams[column], evd.out());
      EXPECT_EQ(result == DAT_SUCCESS, ia.provider().evd_stream_merging_supported[row][column] == DAT_TRUE)
          << "streams " << row << " and " << column;
    }
  }
}

TEST_P(Evds, OneCanCarryAWholeJob) {
  const Evd all(ia, DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  const Buffer buffer(zone, 64);
  const Endpoint server(zone, all, all, all);
  Contact contact{ia.address()};
  Handle psp(dat_psp_free);
  MUST(dat_psp_create_any(ia, &contact.qualifier, all, DAT_PSP_CONSUMER_FLAG, psp.out()));
  const Side client(host);

  client.ep.connect(contact);
  server.receive(buffer.local(), 1);
  server.accept(all.expect_request());
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  all.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  all.post_software_event(2);
  all.expect_software_event(2);
  client.ep.send(client.buffer.local(0, 64), 3);
  client.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  all.expect_completion(1);
  all.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// Programs compare these with ==, so the class bit matters.
TEST_P(Evds, EmptyGiveTheExactCodesThatProgramsExpect) {
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  const Evd connections(ia, DAT_EVD_CONNECTION_FLAG);
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  EXPECT_EQ(dat_evd_dequeue(data, &event), DAT_QUEUE_EMPTY);
  EXPECT_EQ(dat_evd_dequeue(connections, &event), DAT_CLASS_ERROR | DAT_QUEUE_EMPTY);
  EXPECT_EQ(dat_evd_wait(data, 0, 1, &event, &remaining), DAT_TIMEOUT_EXPIRED);
  EXPECT_EQ(dat_evd_wait(connections, 0, 1, &event, &remaining), DAT_CLASS_ERROR | DAT_TIMEOUT_EXPIRED);
}

TEST_P(Evds, GiveSoftwareEventsBackInOrder) {
  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG, 4);
  for (uintptr_t i = 1; i < 20; i += 2) {
    evd.post_software_event(i);
    evd.post_software_event(i + 1);
    evd.expect_software_event(i);
    DAT_EVENT event{};
    MUST(dat_evd_dequeue(evd, &event));
    EXPECT_EQ(event.evd_handle, evd.get());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer), i + 1);
  }
  EXPECT_FALSE(evd.dequeue());
}

TEST_P(Evds, FullRefuseASoftwareEventAndKeepTheRest) {
  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG, 4);
  const int length = fill_up(evd);
  const DAT_EVENT surplus{.event_number = DAT_SOFTWARE_EVENT};
  EXPECT_REFUSED(dat_evd_post_se(evd, &surplus), DAT_QUEUE_FULL);
  for (int i = 0; i < length; ++i) evd.expect_software_event(i);
  EXPECT_FALSE(evd.dequeue());
}

TEST_P(Evds, ResizeKeepsEventsInOrder) {
  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG, 4);
  evd.post_software_event(0);
  evd.expect_software_event(0);  // So that the queue wraps.
  const int length = fill_up(evd);
  EXPECT_REFUSED(dat_evd_resize(evd, length - 1), DAT_INVALID_STATE);
  MUST(dat_evd_resize(evd, 10 * length));
  EXPECT_GE(evd.query().evd_qlen, 10 * length);
  for (int i = length; i < 10 * length; ++i) evd.post_software_event(i);
  for (int i = 0; i < 10 * length; ++i) evd.expect_software_event(i);
  MUST(dat_evd_resize(evd, 1));
  MUST(dat_evd_free(evd));
}

TEST_P(Evds, ResizeKeepsCompletionsInOrder) {
  const Pair pair(host, {.depth = 64, .evd_length = 4});
  for (uint64_t i = 0; i < 64; ++i) {
    if (i == 3) MUST(dat_evd_resize(pair.passive.receives, 64));
    pair.passive.ep.receive(pair.passive.buffer.local(), i);
    pair.active.ep.send(pair.active.buffer.local(0, 8), i);
    pair.active.requests.expect_completion(i);
  }
  for (uint64_t i = 0; i < 64; ++i) pair.passive.receives.expect_completion(i);
}

TEST_P(Evds, FullOfRequestsRejectTheSurplusAndReportOverflow) {
  const Listener listener(ia, 1);
  const int room = listener.evd.query().evd_qlen;
  const int clients = room + 49;
  const Evd outcomes(ia, DAT_EVD_CONNECTION_FLAG, clients);
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  std::vector<Endpoint> endpoints;
  endpoints.reserve(clients);
  for (int i = 0; i < clients; ++i)
    endpoints.emplace_back(zone, data, data, outcomes).connect(listener.contact);

  for (int i = room; i < clients; ++i) outcomes.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  const auto overflow =
      ia.async_evd().expect(DAT_ASYNC_ERROR_EVD_OVERFLOW).event_data.asynch_error_event_data;
  EXPECT_EQ(overflow.dat_handle, listener.evd.get());
  EXPECT_EQ(overflow.reason, DAT_EVD_OVERFLOW_ERROR);

  const Side server(host);
  server.ep.accept(listener.evd.expect_request());
  outcomes.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_P(Evds, FullOfEventsOfFreedEndpointsStillTakeThatOfALiveOne) {
  const Listener listener(ia);
  const Evd outcomes(ia, DAT_EVD_CONNECTION_FLAG, 1);
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  std::optional<Endpoint> endpoint;
  for (int i = 0; i < outcomes.query().evd_qlen + 8; ++i) {
    endpoint.emplace(zone, data, data, outcomes).connect(listener.contact);
    MUST(dat_cr_reject(listener.evd.expect_request(), 0, nullptr));
    ASSERT_TRUE(eventually([&] { return endpoint->state() == DAT_EP_STATE_DISCONNECTED; }));
  }
  DAT_EP_HANDLE last = nullptr;
  while (const auto event = outcomes.dequeue()) last = event->event_data.connect_event_data.ep_handle;
  EXPECT_EQ(last, endpoint->get());
  ia.async_evd().expect(DAT_ASYNC_ERROR_EVD_OVERFLOW);
}

TEST_P(Evds, LoseNoConnectionEventOfALiveEndpoint) {
  const Listener listener(ia);
  const Evd outcomes(ia, DAT_EVD_CONNECTION_FLAG, 1);
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  const Endpoint endpoint(zone, data, data, outcomes);
  const int attempts = outcomes.query().evd_qlen + 4;
  for (int i = 0; i < attempts; ++i) {
    endpoint.connect(listener.contact);
    MUST(dat_cr_reject(listener.evd.expect_request(), 0, nullptr));
    ASSERT_TRUE(eventually([&] { return endpoint.state() == DAT_EP_STATE_DISCONNECTED; }));
    MUST(dat_ep_reset(endpoint));
  }
  for (int i = 0; i < attempts; ++i) outcomes.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  EXPECT_FALSE(ia.async_evd().dequeue());
}

// A provider takes completions from the device in batches, and a dequeue needs only the first of one.
TEST_P(Evds, KeepWhatADequeueHasLeftThroughAFreeAndForAWait) {
  constexpr uint64_t kMessages = 3;
  const Listener listener(ia);
  const Side kept(host);
  Endpoint freed(zone, kept.receives, kept.requests, kept.connection);
  const std::array<Side, 2> clients{Side(host), Side(host)};
  const std::array<const Endpoint*, 2> servers{&kept.ep, &freed};
  for (size_t i = 0; i < servers.size(); ++i) {
    clients[i].ep.connect(listener.contact);
    servers[i]->accept(listener.evd.expect_request());
    clients[i].connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    for (uint64_t n = 0; n < kMessages; ++n) {
      servers[i]->receive(kept.buffer.local(), n);
      clients[i].ep.send(clients[i].buffer.local(0, 8), n);
      clients[i].requests.expect_completion(n);
    }
  }
  std::vector<uint64_t> cookies;
  const auto note = [&](const DAT_EVENT& event) {
    const DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    if (data.ep_handle == kept.ep.get()) cookies.push_back(data.user_cookie.as_64);
  };
  std::optional<DAT_EVENT> first;
  ASSERT_TRUE(eventually([&] { return (first = kept.receives.dequeue()).has_value(); }));
  note(*first);
  freed.free();
  while (cookies.size() < kMessages) note(kept.receives.next());
  EXPECT_EQ(cookies, (std::vector<uint64_t>{0, 1, 2}));
}

TEST_P(Evds, InUseAreNotFreed) {
  Side side(host);
  Listener listener(ia);
  const std::array<DAT_EVD_HANDLE, 4> evds{side.receives, side.requests, side.connection, listener.evd};
  for (DAT_EVD_HANDLE evd : evds) {
    EXPECT_REFUSED(dat_evd_free(evd), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
  }
  EXPECT_REFUSED(dat_evd_free(ia.async_evd()), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
  side.ep.free();
  listener.psp.free();
  for (DAT_EVD_HANDLE evd : evds) MUST(dat_evd_free(evd));
}

TEST_P(Evds, FreedWithAnUnreadRequestLeaveNoPeerWaiting) {
  const Cno cno(ia);
  Listener listener(ia);
  MUST(dat_evd_modify_cno(listener.evd, cno));
  const Side client(host);
  client.ep.connect(listener.contact);
  cno.wait();
  listener.psp.free();
  listener.evd.free();
  client.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

}  // namespace
}  // namespace support
