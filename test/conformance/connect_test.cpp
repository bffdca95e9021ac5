// Making connections: requests, answers, private data and deadlines.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "test/conformance/injected_clock.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"

namespace support {
namespace {

constexpr DAT_TIMEOUT kShortTimeout = 100'000;

class Connecting : public HostTest {
 protected:
  static std::string pattern(size_t size, unsigned seed) {
    const Memory memory(size + 1);
    memory.fill(seed);
    return {reinterpret_cast<const char*>(memory.data()), size};
  }

  // rdma_cm has no field for the size, and delivers a whole message's worth padded with zeros.
  void expect_data(std::string received, const std::string& sent) const {
    if (ia.attribute("DAT_IB_PROVIDER_NAME") == "CMA") received.erase(received.find_last_not_of('\0') + 1);
    EXPECT_EQ(received, sent);
  }

  DAT_RETURN try_connect(DAT_TIMEOUT timeout, DAT_COUNT size, void* data, DAT_QOS qos = {},
                         DAT_CONNECT_FLAGS flags = {}) const {
    return dat_ep_connect(client.ep, contact.address.get(), contact.qualifier, timeout, size, data, qos,
                          flags);
  }

  Listener listener{ia};
  const Contact& contact = listener.contact;
  Side client{host};
  Side server{host};
  size_t most_data = ia.provider().max_private_data_size;
};
ON_EVERY_ADAPTER(Connecting);

TEST_P(Connecting, PassesThroughTheStatesAndNamesEachEndpoint) {
  client.ep.connect(contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
  server.ep.accept(request);
  for (const Side* side : {&client, &server}) {
    const DAT_EVENT event = side->connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    EXPECT_EQ(event.evd_handle, side->connection.get());
    EXPECT_EQ(event.event_data.connect_event_data.ep_handle, side->ep.get());
    EXPECT_EQ(side->ep.state(), DAT_EP_STATE_CONNECTED);
  }
  client.connection.expect_quiet();
  EXPECT_FALSE(server.connection.dequeue());
}

TEST_P(Connecting, CarriesPrivateDataOfEverySizeBothWays) {
  for (const size_t size : {size_t{0}, size_t{1}, size_t{4}, most_data}) {
    const Side active(host);
    const Side passive(host);
    active.ep.connect(contact, pattern(size, 1));
    DAT_CR_HANDLE request = listener.evd.expect_request();
    expect_data(private_data_of(request), pattern(size, 1));
    passive.ep.accept(request, pattern(most_data - size, 2));
    expect_data(private_data_of(active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)),
                pattern(most_data - size, 2));
    EXPECT_EQ(private_data_of(passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)), "");
  }
}

TEST_P(Connecting, ARequestsOwnDataMayBeEditedAndSentBack) {
  client.ep.connect(contact, "ping");
  DAT_CR_HANDLE request = listener.evd.expect_request();
  char* data = static_cast<char*>(query_request(request).private_data);
  data[1] = 'o';
  MUST(dat_cr_accept(request, server.ep, 4, data));
  const DAT_EVENT established = client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  disconnect(server, client);
  expect_data(private_data_of(established), "pong");
}

TEST_P(Connecting, ARejectionCarriesItsData) {
  for (const size_t size : {size_t{0}, size_t{7}, most_data}) {
    const Side active(host);
    active.ep.receive(active.buffer.local(), 1);
    active.ep.connect(contact);
    std::string reason = pattern(size, 3);
    MUST(dat_cr_reject(listener.evd.expect_request(), static_cast<DAT_COUNT>(size), reason.data()));
    expect_data(private_data_of(active.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED)), reason);
    EXPECT_EQ(active.ep.state(), DAT_EP_STATE_DISCONNECTED);
    active.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  }
}

TEST_P(Connecting, ToNobodyIsRejectedOnceByTheProvider) {
  client.ep.connect(unused_contact(ia));
  EXPECT_EQ(private_data_of(client.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED)), "");
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_DISCONNECTED);
  client.connection.expect_quiet();
}

TEST_P(Connecting, RefusesBadArgumentsAndChangesNothing) {
  std::string data = pattern(most_data + 1, 4);
  EXPECT_REFUSED(dat_ep_connect(client.ep, nullptr, contact.qualifier, event_timeout(), 0, nullptr, {}, {}),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(try_connect(0, 0, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  EXPECT_REFUSED(try_connect(event_timeout(), -1, data.data()), DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
  EXPECT_REFUSED(try_connect(event_timeout(), data.size(), data.data()), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);
  EXPECT_REFUSED(try_connect(event_timeout(), 4, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
  EXPECT_REFUSED(try_connect(event_timeout(), 0, nullptr, DAT_QOS_PREMIUM), DAT_MODEL_NOT_SUPPORTED);
  EXPECT_REFUSED(try_connect(event_timeout(), 0, nullptr, {}, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
                 DAT_MODEL_NOT_SUPPORTED);
  EXPECT_REFUSED(
      dat_ep_connect(client.ep, Address().get(), contact.qualifier, event_timeout(), 0, nullptr, {}, {}),
      DAT_INVALID_ADDRESS);
  connect(client, server);
}

TEST_P(Connecting, IsRefusedUnlessUnconnected) {
  client.ep.connect(contact);
  EXPECT_REFUSED(try_connect(event_timeout(), 0, nullptr), DAT_INVALID_STATE,
                 DAT_INVALID_STATE_EP_ACTCONNPENDING);
  complete_connection(client, listener.evd, server);
  EXPECT_REFUSED(try_connect(event_timeout(), 0, nullptr), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);
  disconnect(client, server);
  EXPECT_REFUSED(try_connect(event_timeout(), 0, nullptr), DAT_INVALID_STATE,
                 DAT_INVALID_STATE_EP_DISCONNECTED);
}

TEST_P(Connecting, ARefusedAnswerLeavesTheRequestOpen) {
  std::string data = pattern(1000, 5);
  client.ep.connect(contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_REFUSED(dat_cr_accept(request, server.ep, 1000, data.data()), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cr_accept(request, server.ep, 4, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_cr_accept(request, client.ep, 0, nullptr), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_cr_reject(request, 1000, data.data()), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_cr_reject(request, 4, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cr_handoff(request, unused_contact(ia).qualifier), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_cr_query(request, DAT_CR_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  server.ep.accept(request);
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  EXPECT_REFUSED(dat_cr_reject(request, 0, nullptr), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CR);
}

TEST_P(Connecting, ARequestCanBeHandedToAnotherListener) {
  const Listener specialist(ia);
  client.ep.connect(contact, "for you");
  MUST(dat_cr_handoff(listener.evd.expect_request(), specialist.contact.qualifier));
  const auto arrival = specialist.evd.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.psp_handle, specialist.psp.get());
  EXPECT_EQ(arrival.conn_qual, specialist.contact.qualifier);
  expect_data(private_data_of(arrival.cr_handle), "for you");
  server.ep.accept(arrival.cr_handle);
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  transfer(client, server);
}

TEST_P(Connecting, ADuplicateGoesWhereTheOriginalWent) {
  const Side second_client(host);
  const Side second_server(host);
  EXPECT_REFUSED(dat_ep_dup_connect(second_client.ep, client.ep, event_timeout(), 0, nullptr, {}),
                 DAT_INVALID_STATE);
  client.ep.connect(contact);
  complete_connection(client, listener.evd, server);
  EXPECT_REFUSED(dat_ep_dup_connect(second_client.ep, client.ep, event_timeout(), 4, nullptr, {}),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
  MUST(dat_ep_dup_connect(second_client.ep, client.ep, event_timeout(), 0, nullptr, DAT_QOS_BEST_EFFORT));
  complete_connection(second_client, listener.evd, second_server);
  disconnect(client, server);
  transfer(second_client, second_server);
}

TEST_P(Connecting, TimesOutOnceAndALateAcceptChangesNothing) {
  client.ep.receive(client.buffer.local(), 1);
  const auto start = Clock::now();
  DAT_CR_HANDLE request = nullptr;
  {
    const StoppedClock stopped;
    client.ep.connect(contact, {}, kShortTimeout);
    request = listener.evd.expect_request();
  }
  client.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  EXPECT_GE(microseconds_since(start), kShortTimeout);
  client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);

  server.ep.receive(server.buffer.local(), 2);
  server.ep.accept(request);
  const DAT_EVENT_NUMBER outcome = server.connection.next().event_number;
  // iWARP can neither withdraw a request nor confirm an accept, so the connection is made, and then closed.
  if (ia.is_iwarp() && outcome == DAT_CONNECTION_EVENT_ESTABLISHED) {
    server.connection.expect_closing();
  } else {
    EXPECT_EQ(outcome, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  }
  server.receives.expect_completion(2, DAT_DTO_ERR_FLUSHED);
  client.connection.expect_quiet();
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_DISCONNECTED);
  EXPECT_EQ(server.ep.state(), DAT_EP_STATE_DISCONNECTED);
}

TEST_P(Connecting, ToASilentPeerTimesOutWithOneLineThatNamesItAndTheStage) {
  const RemotePeer peer(adapter_name());
  peer.stop();
  const Capture log(STDERR_FILENO);
  client.ep.connect(peer.contact(), {}, kShortTimeout);
  client.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  peer.resume();
  client.connection.expect_quiet();
  const std::string text = log.text();
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 1) << text;
  EXPECT_MENTIONS(text, "connect to " + ipv4_text(peer.contact().address));
  EXPECT_MENTIONS(text, "qualifier " + std::to_string(peer.contact().qualifier));
  EXPECT_MENTIONS(text, "timed out while ");
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_DISCONNECTED);
}

TEST_P(Connecting, ADeadlineEndsWithTheAttempt) {
  {
    const StoppedClock stopped;
    client.ep.connect(contact, {}, kShortTimeout);
    complete_connection(client, listener.evd, server);
  }
  pause_for(kShortTimeout);
  client.connection.expect_quiet();
  transfer(client, server);
}

TEST_P(Connecting, CanBeGivenUp) {
  client.ep.receive(client.buffer.local(), 1);
  client.ep.connect(contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  client.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  MUST(dat_cr_reject(request, 0, nullptr));
  client.connection.expect_quiet();
}

TEST_P(Connecting, ThreadsMayShareOneReadOnlyAddress) {
  const Memory page(4096);
  std::memcpy(page.data(), contact.address.get(), sizeof(Address));
  ASSERT_EQ(mprotect(page.data(), page.size(), PROT_READ), 0);
  const auto connect_call = [&](const Side& side, const Listener& target) {
    return [&] {
      return dat_ep_connect(side.ep, reinterpret_cast<sockaddr*>(page.data()), target.contact.qualifier,
                            event_timeout(), 0, nullptr, {}, {});
    };
  };
  const Listener second_listener(ia);
  const Side second_client(host);
  const Side second_server(host);
  const BackgroundCall first(connect_call(client, listener));
  const BackgroundCall second(connect_call(second_client, second_listener));
  MUST(first.result());
  MUST(second.result());
  complete_connection(client, listener.evd, server);
  complete_connection(second_client, second_listener.evd, second_server);
  transfer(client, server);
}

// Leaves out the port, which may be the connection's.
bool same_host(const sockaddr* address, Address expected) {
  Address found = Address::copy_of(address);
  if (expected.is_ipv4()) found.bytes.sin6_port = expected.bytes.sin6_port;
  return found == expected;
}

TEST_P(Connecting, AddressesAndPortsAreReportedAsLongAsTheEndpointLives) {
  client.ep.connect(contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_TRUE(same_host(query_request(request).remote_ia_address_ptr, ia.address()));
  server.ep.accept(request);
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const DAT_EP_PARAM active = client.ep.query();
  const DAT_EP_PARAM passive = server.ep.query();
  EXPECT_EQ(active.remote_port_qual, contact.qualifier);
  EXPECT_EQ(passive.local_port_qual, contact.qualifier);
  EXPECT_EQ(active.local_port_qual, passive.remote_port_qual);

  disconnect(client, server);
  for (const DAT_EP_PARAM& parameters : {active, passive, client.ep.query(), server.ep.query()}) {
    EXPECT_TRUE(same_host(parameters.local_ia_address_ptr, ia.address()));
    EXPECT_TRUE(same_host(parameters.remote_ia_address_ptr, ia.address()));
  }
}

TEST_P(Connecting, AStormIsServedByASlowAcceptor) {
  const int count = scaled(150, 2000);
  raise_descriptor_limit();
  const Listener busy(ia, count);
  const Evd data(ia, DAT_EVD_DTO_FLAG, 1);
  const Evd outcomes(ia, DAT_EVD_CONNECTION_FLAG, 4 * count);
  const DAT_EP_ATTR attributes = endpoint_attributes(ia, 1);
  std::vector<Endpoint> endpoints;
  endpoints.reserve(2 * count);
  for (int i = 0; i < 2 * count; ++i) endpoints.emplace_back(zone, data, data, outcomes, &attributes);
  for (int i = 0; i < count; ++i) endpoints[i].connect(busy.contact);

  pause_for(scaled(100'000, 5'000'000));
  for (int i = 0; i < count; ++i) endpoints[count + i].accept(busy.evd.expect_request());
  std::set<DAT_EP_HANDLE> established;
  for (int i = 0; i < 2 * count; ++i) {
    established.insert(
        outcomes.expect(DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data.ep_handle);
  }
  EXPECT_EQ(established.size(), endpoints.size());
  busy.evd.expect_quiet();
}

}  // namespace
}  // namespace support
