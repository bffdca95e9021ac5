// What comes before its time, or outlives its object.
#include <unistd.h>

#include <list>
#include <map>
#include <memory>

#include "test/conformance/injected_clock.h"
#include "test/support/adapter_test.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/scoped_variable.h"

namespace support {
namespace {

uint64_t refusals_on(const Adapter& ia) {
  std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> counters{};
  MUST(dat_ib_query_counters(ia, DCNT_IA_CM_ERR_REFUSED, counters.data(), 0));
  return counters[DCNT_IA_CM_ERR_REFUSED];
}

ADAPTER_SUITE(EarlyConnects, HostTest);

TEST_P(EarlyConnects, FindAListenerThatComesAMomentLater) {
  SKIP_UNLESS(ia.supports("DAT_CONNECT_WAITS_FOR_LISTENER"));
  const Side early(host);
  const Side late(host);
  const Contact contact = unused_contact(ia);
  std::optional<Listener> listener;
  {
    const StoppedClock stopped;
    early.ep.connect(contact, "hello");
    ASSERT_TRUE(eventually([&] { return refusals_on(ia) != 0; }));
    listener.emplace(ia, contact);
  }
  const DAT_CR_HANDLE request = listener->evd.expect_request();
  EXPECT_TRUE(private_data_of(request).starts_with("hello"));
  late.ep.accept(request);
  early.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  late.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  transfer(early, late);
}

TEST_P(EarlyConnects, TakeAConsumersRejectAsFinal) {
  const Side side(host);
  const Listener listener(ia);
  side.ep.connect(listener.contact);
  MUST(dat_cr_reject(listener.evd.expect_request(), 0, nullptr));
  side.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  listener.evd.expect_quiet();
  EXPECT_EQ(refusals_on(ia), 0U);
}

TEST_P(EarlyConnects, CanBeWithdrawnBetweenTwoRequests) {
  SKIP_UNLESS(ia.supports("DAT_CONNECT_WAITS_FOR_LISTENER"));
  const Side side(host);
  const Contact contact = unused_contact(ia);
  {
    const StoppedClock stopped;
    side.ep.connect(contact);
    ASSERT_TRUE(eventually([&] { return refusals_on(ia) != 0; }));
    side.ep.disconnect();
  }
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  side.connection.expect_quiet();
  EXPECT_EQ(refusals_on(ia), 1U);
}

class LateEvents : public HostTest {
 protected:
  static void expect_no_private_data(const DAT_EVENT& event) {
    EXPECT_EQ(event.event_data.connect_event_data.private_data_size, 0);
    EXPECT_EQ(event.event_data.connect_event_data.private_data, nullptr);
  }

  Side side{host};
  Listener listener{ia};
};
ON_EVERY_ADAPTER(LateEvents);

TEST_P(LateEvents, OfAFreedEndpointPointIntoNoFreedMemory) {
  const Side peer(host);
  side.ep.connect(listener.contact);
  peer.ep.accept(listener.evd.expect_request(), "a reply");
  ASSERT_TRUE(eventually([&] { return side.ep.state() == DAT_EP_STATE_CONNECTED; }));
  side.ep.free();
  expect_no_private_data(side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED));
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(LateEvents, OfAnEarlierConnectShowNoLaterOnesData) {
  std::string refusal = "not now";
  side.ep.connect(listener.contact);
  MUST(dat_cr_reject(listener.evd.expect_request(), static_cast<DAT_COUNT>(refusal.size()), refusal.data()));
  ASSERT_TRUE(eventually([&] { return side.ep.state() == DAT_EP_STATE_DISCONNECTED; }));
  MUST(dat_ep_reset(side.ep));

  const Side peer(host);
  side.ep.connect(listener.contact);
  peer.ep.accept(listener.evd.expect_request(), "welcome");
  peer.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_no_private_data(side.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED));
  EXPECT_TRUE(
      private_data_of(side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)).starts_with("welcome"));
}

// Many connections, with EVDs that are far shorter than their number.
class ShortEvds : public AdapterTest {
 protected:
  static constexpr int kConnections = 20;
  static constexpr DAT_COUNT kLength = 8;

  void connect_all(DAT_SRQ_HANDLE srq = nullptr) {
    const Listener listener(ia);
    for (int i = 0; i < kConnections; ++i) {
      const Endpoint& client = clients.emplace_back(zone, transfers, transfers, connections);
      const Endpoint& server = servers.emplace_back(zone, transfers, transfers, connections, nullptr, srq);
      client.connect(listener.contact);
      server.accept(listener.evd.expect_request());
      connections.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      connections.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    }
  }

  Capture log{STDERR_FILENO};
  Adapter ia{adapter_name(), kLength};
  Zone zone{ia};
  Evd transfers{ia, DAT_EVD_DTO_FLAG, kLength};
  Evd connections{ia, DAT_EVD_CONNECTION_FLAG, kLength};
  Handle shared{dat_srq_free};
  std::list<Endpoint> clients;
  std::list<Endpoint> servers;
};
ON_EVERY_ADAPTER(ShortEvds);

TEST_P(ShortEvds, KeepRoomForEachEndpointThatLeavesAnSrq) {
  SKIP_UNLESS(ia.provider().srq_supported);
  DAT_SRQ_ATTR attributes{kLength, 1, DAT_SRQ_LW_DEFAULT};
  MUST(dat_srq_create(ia, zone, &attributes, shared.out()));
  connect_all(shared);
  for (const Endpoint& client : clients) client.disconnect();
  for (int i = 0; i < 2 * kConnections; ++i) connections.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (int i = 0; i < kConnections; ++i) ia.async_evd().expect(DAT_ASYNC_ERROR_EP_BROKEN);
  EXPECT_FALSE(ia.async_evd().dequeue());
  EXPECT_EQ(log.text(), "");
}

TEST_P(ShortEvds, DoNotGrowWithEachConnectionOfAnEndpointOnAnSrq) {
  SKIP_UNLESS(ia.provider().srq_supported);
  DAT_SRQ_ATTR attributes{kLength, 1, DAT_SRQ_LW_DEFAULT};
  MUST(dat_srq_create(ia, zone, &attributes, shared.out()));
  const Listener listener(ia);
  const Endpoint endpoint(zone, transfers, transfers, connections, nullptr, shared);
  const int length = ia.async_evd().query().evd_qlen;
  for (int i = 0; i < 2 * length; ++i) {
    endpoint.connect(listener.contact);
    MUST(dat_cr_reject(listener.evd.expect_request(), 0, nullptr));
    connections.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    MUST(dat_ep_reset(endpoint));
  }
  std::map<DAT_EVENT_NUMBER, int> unread;
  while (const auto event = ia.async_evd().dequeue()) ++unread[event->event_number];
  EXPECT_EQ(unread[DAT_ASYNC_ERROR_EP_BROKEN], length + 1);
  EXPECT_EQ(unread[DAT_ASYNC_ERROR_EVD_OVERFLOW], 1);
}

TEST_P(ShortEvds, DrawNoWarningFromAnAbruptClose) {
  connect_all();
  ia.free();
  EXPECT_EQ(log.text(), "");
}

TEST_P(ShortEvds, AreNamedWhenTheyOverflow) {
  connect_all();
  for (; !clients.empty(); servers.pop_back()) clients.pop_back();
  ia.async_evd().expect(DAT_ASYNC_ERROR_EVD_OVERFLOW);
  std::ostringstream name;
  name << "the connection EVD " << connections.get();
  EXPECT_MENTIONS(log.text(), name.str());
}

ADAPTER_SUITE(Traces, AdapterTest);

TEST_P(Traces, ShowEveryChangeOfAnEndpointsState) {
  const Capture log(STDERR_FILENO);
  {
    const ScopedVariable trace("DAPL_DBG_TYPE", "0x10");
    const Host host(adapter_name());
    const Pair pair(host);
    disconnect(pair.active, pair.passive);
  }
  for (const char* change :
       {"Unconnected -> Connecting", "Unconnected -> Accepting", "Connecting -> Connected",
        "Connected -> Stopping", "Stopping -> Flushing", "Flushing -> Disconnected"})
    EXPECT_MENTIONS(log.text(), change);
}

}  // namespace
}  // namespace support
