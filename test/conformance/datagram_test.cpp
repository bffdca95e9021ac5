// Unreliable datagram endpoints. Their connect only resolves the peer's address.
#include <memory>

#include "test/support/adapter_test.h"
#include "test/support/process.h"

namespace support {
namespace {

constexpr size_t kRouteHeader = 40;  // Comes before the payload in every receive.

ADAPTER_SUITE(DatagramSupport, HostTest);

TEST_P(DatagramSupport, IsReportedTruly) {
  const Side side(host);
  const DAT_EP_ATTR attributes = datagram_attributes(ia);
  Handle ep(dat_ep_free);
  const DAT_RETURN result =
      dat_ep_create(ia, zone, side.receives, side.requests, side.connection, &attributes, ep.out());
  if (ia.supports(DAT_IB_ATTR_UD)) return MUST(result);
  EXPECT_REFUSED(result, DAT_MODEL_NOT_SUPPORTED);
}

class Datagrams : public HostTest {
 protected:
  // What the two sides learn of each other.
  struct Resolution {
    DAT_EVENT at_client;
    DAT_EVENT at_server;
  };

  void SetUp() override {
    SKIP_UNLESS(ia.supports(DAT_IB_ATTR_UD));
    client = make_side();
    server = make_side();
  }

  std::unique_ptr<Side> make_side() const {
    return std::make_unique<Side>(host, SideOptions{.buffer_size = 8192, .attributes = &attributes});
  }

  DAT_CR_HANDLE expect_request() const {
    const DAT_EVENT event = listener.evd.expect(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    EXPECT_EQ(extension_data(event).type, DAT_IB_UD_CONNECT_REQUEST);
    return event.event_data.cr_arrival_event_data.cr_handle;
  }

  Resolution resolve(const Side& asking, std::string_view question = {}, std::string_view answer = {}) const {
    asking.ep.connect(listener.contact, question);
    server->ep.accept(expect_request(), answer);
    return {asking.connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED),
            server->connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)};
  }

  static void send(const Side& from, const DAT_EVENT& resolved, const Side& to, size_t size) {
    DAT_IB_ADDR_HANDLE destination = extension_data(resolved).remote_ah;
    DAT_LMR_TRIPLET payload = from.buffer.local(0, size);
    from.buffer.fill(size);
    to.ep.receive(to.buffer.local(), 1);
    MUST(dat_ib_post_send_ud(from.ep, 1, &payload, &destination, cookie(2), 0));
    EXPECT_EQ(extension_data(from.requests.expect(DAT_IB_DTO_EVENT)).type, DAT_IB_UD_SEND);
    const DAT_EVENT arrival = to.receives.expect(DAT_IB_DTO_EVENT);
    EXPECT_EQ(extension_data(arrival).type, DAT_IB_UD_RECV);
    EXPECT_EQ(arrival.event_data.dto_completion_event_data.transfered_length, kRouteHeader + size);
    EXPECT_TRUE(to.buffer.holds(size, kRouteHeader, size));
  }

  static void forget(const Side& side, const DAT_EVENT& resolved) {
    DAT_IB_EXTENSION_EVENT_DATA data = extension_data(resolved);
    MUST(dat_ib_ud_cm_free(side.ep, data.context));
    MUST(dat_ib_ud_ah_free(side.ep, &data.remote_ah));
  }

  DAT_EP_ATTR attributes = datagram_attributes(ia);
  Listener listener{ia};
  std::unique_ptr<Side> client;
  std::unique_ptr<Side> server;
};
ON_EVERY_ADAPTER(Datagrams);

TEST_P(Datagrams, ResolutionGivesEachSideTheOthersData) {
  const Resolution resolved = resolve(*client, "rank 7", "rank 12");
  EXPECT_EQ(extension_data(resolved.at_client).type, DAT_IB_UD_REMOTE_AH);
  EXPECT_EQ(extension_data(resolved.at_server).type, DAT_IB_UD_PASSIVE_REMOTE_AH);
  EXPECT_EQ(private_data_of(resolved.at_client), "rank 12");
  EXPECT_EQ(private_data_of(resolved.at_server), "rank 7");
  EXPECT_EQ(resolved.at_server.event_data.connect_event_data.ep_handle, server->ep.get());
}

TEST_P(Datagrams, TravelBothWaysUpToTheMtu) {
  const Resolution resolved = resolve(*client);
  for (const size_t size : {size_t{1}, size_t{300}, size_t{attributes.max_message_size}}) {
    send(*client, resolved.at_client, *server, size);
    send(*server, resolved.at_server, *client, size);
  }
}

TEST_P(Datagrams, OneEndpointServesManyPeersAndSurvivesADisconnect) {
  const std::unique_ptr<Side> second = make_side();
  const Resolution first_resolved = resolve(*client, "first");
  const Resolution second_resolved = resolve(*second, "second");
  EXPECT_EQ(private_data_of(first_resolved.at_server), "first");
  server->ep.disconnect();
  send(*server, first_resolved.at_server, *client, 10);
  send(*server, second_resolved.at_server, *second, 20);
  EXPECT_FALSE(server->connection.dequeue());
}

TEST_P(Datagrams, AnAddressOutlivesItsConnectionStateAndItsTwin) {
  const Resolution kept = resolve(*client);
  forget(*client, resolve(*client).at_client);
  MUST(dat_ib_ud_cm_free(client->ep, extension_data(kept.at_client).context));
  send(*client, kept.at_client, *server, 10);
}

TEST_P(Datagrams, AFailedResolutionLeavesTheEndpointUsable) {
  client->ep.connect(listener.contact);
  MUST(dat_cr_reject(expect_request(), 0, nullptr));
  client->connection.expect(DAT_IB_UD_CONNECTION_REJECT_EVENT);
  client->ep.connect(unused_contact(ia));
  EXPECT_NE(+client->connection.next().event_number, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
  send(*client, resolve(*client).at_client, *server, 10);
}

TEST_P(Datagrams, AndReliableEndpointsDoNotAcceptEachOther) {
  const Side reliable(host);
  client->ep.connect(listener.contact);
  EXPECT_REFUSED(dat_cr_accept(expect_request(), reliable.ep, 0, nullptr), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EP);
  reliable.ep.connect(listener.contact);
  EXPECT_REFUSED(dat_cr_accept(listener.evd.expect_request(), server->ep, 0, nullptr), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EP);
}

// An endpoint that has resolved nobody yet may still be changed, which replaces its queue pair.
TEST_P(Datagrams, ReshapingAnEndpointLosesNoOutcomeAndNoCompletion) {
  DAT_EP_PARAM deeper{.ep_attr = attributes};
  deeper.ep_attr.max_request_dtos *= 2;
  const auto reshape = [&](const Side& side) {
    return dat_ep_modify(side.ep, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &deeper);
  };
  client->ep.connect(listener.contact);
  EXPECT_REFUSED(reshape(*client), DAT_INVALID_STATE);
  server->ep.accept(expect_request());
  const DAT_EVENT resolved = client->connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);

  const std::unique_ptr<Side> borrower = make_side();
  DAT_IB_ADDR_HANDLE destination = extension_data(resolved).remote_ah;
  DAT_LMR_TRIPLET payload = borrower->buffer.local(0, 8);
  MUST(dat_ib_post_send_ud(borrower->ep, 1, &payload, &destination, cookie(1), 0));
  ASSERT_TRUE(eventually([&] { return reshape(*borrower) == DAT_SUCCESS; }));
  EXPECT_EQ(extension_data(borrower->requests.expect(DAT_IB_DTO_EVENT)).type, DAT_IB_UD_SEND);
}

TEST_P(Datagrams, RefuseBadArguments) {
  const Resolution resolved = resolve(*client);
  DAT_IB_ADDR_HANDLE destination = extension_data(resolved.at_client).remote_ah;
  DAT_LMR_TRIPLET payload = client->buffer.local(0, 8);
  DAT_LMR_TRIPLET oversized = client->buffer.local(0, attributes.max_message_size + 1);
  const Pair reliable(host);
  EXPECT_REFUSED(dat_ep_post_send(client->ep, 1, &payload, {}, {}), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EP);
  EXPECT_REFUSED(dat_ib_post_send_ud(reliable.active.ep, 1, &payload, &destination, cookie(0), 0),
                 DAT_INVALID_HANDLE);
  EXPECT_REFUSED(dat_ib_post_send_ud(client->ep, 1, &payload, nullptr, cookie(0), 0), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_post_send_ud(client->ep, 1, &oversized, &destination, cookie(0), 0),
                 DAT_LENGTH_ERROR);

  EXPECT_REFUSED(dat_ib_post_send_ud(client->ep, 1, nullptr, &destination, cookie(0), 0),
                 DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_ud_ah_free(client->ep, nullptr), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_ud_ah_free(nullptr, &destination), DAT_INVALID_HANDLE);
  forget(*client, resolved.at_client);
  EXPECT_NE(dat_ib_post_send_ud(client->ep, 1, &payload, &destination, cookie(0), 0), DAT_SUCCESS);
  EXPECT_NE(dat_ib_ud_ah_free(client->ep, &destination), DAT_SUCCESS);
  EXPECT_NE(dat_ib_ud_cm_free(client->ep, extension_data(resolved.at_client).context), DAT_SUCCESS);

  ++attributes.max_message_size;
  DAT_EP_HANDLE ep = nullptr;
  EXPECT_REFUSED(
      dat_ep_create(ia, zone, client->receives, client->requests, client->connection, &attributes, &ep),
      DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
}

TEST_P(Datagrams, MemoryStaysFlatOverManyPeers) {
  const int peers = scaled(400, 10'000);
  const auto resolve_and_forget = [this](int count) {
    for (; count > 0; --count) {
      const Resolution resolved = resolve(*client, "rank");
      forget(*client, resolved.at_client);
      forget(*server, resolved.at_server);
    }
  };
  resolve_and_forget(peers / 4);
  const size_t heap = heap_bytes();
  const size_t descriptors = descriptor_count();
  resolve_and_forget(peers - peers / 4);
  // Less than the smallest allocation for each peer of the quick form.
  EXPECT_LT(heap_bytes(), heap + 8000);
  EXPECT_TRUE(eventually([&] { return descriptor_count() <= descriptors; }));
  send(*client, resolve(*client).at_client, *server, 10);
}

}  // namespace
}  // namespace support
