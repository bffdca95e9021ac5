// Public, reserved and common service points.
#include <array>

#include <unistd.h>

#include <sys/syscall.h>

#include <linux/capability.h>

#include <arpa/inet.h>

#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/names.h"

namespace support {
namespace {

class ServicePoints : public HostTest {
 protected:
  void expect_nobody_at(const Contact& place) const {
    const Side caller(host);
    caller.ep.connect(place);
    caller.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }

  void accept_on_own_endpoint(DAT_CR_HANDLE request) const {
    MUST(dat_cr_accept(request, nullptr, 0, nullptr));
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  Evd requests{ia, DAT_EVD_CR_FLAG};
  Side client{host};
  Side server{host};
  Contact contact = unused_contact(ia);
};

ADAPTER_SUITE(PublicPoints, ServicePoints);

TEST_P(PublicPoints, QueryShowsHowTheyWereMade) {
  const Listener listener(ia);
  DAT_PSP_PARAM parameters{};
  MUST(dat_psp_query(listener.psp, DAT_PSP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.conn_qual, listener.contact.qualifier);
  EXPECT_GE(parameters.conn_qual, 1024U);
  EXPECT_EQ(parameters.evd_handle, listener.evd.get());
  EXPECT_EQ(parameters.psp_flags, DAT_PSP_CONSUMER_FLAG);
  EXPECT_REFUSED(dat_psp_query(listener.psp, DAT_PSP_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG3);
}

TEST_P(PublicPoints, RefuseBadArguments) {
  DAT_PSP_HANDLE psp = nullptr;
  EXPECT_REFUSED(dat_psp_create(ia, contact.qualifier, client.connection, {}, &psp), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EVD_CR);
  EXPECT_REFUSED(dat_psp_create(ia, contact.qualifier, requests, {}, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);
  EXPECT_REFUSED(dat_psp_create_any(ia, &contact.qualifier, requests, {}, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);
  EXPECT_REFUSED(dat_psp_create_any(ia, nullptr, requests, {}, &psp), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG2);
}

TEST_P(PublicPoints, ARequestNamesItsListener) {
  const Listener listener(ia, contact);
  client.ep.connect(contact);
  const auto arrival = listener.evd.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.psp_handle, listener.psp.get());
  EXPECT_EQ(arrival.conn_qual, contact.qualifier);
  EXPECT_TRUE(Address::copy_of(arrival.local_ia_address_ptr) == ia.address());
  EXPECT_EQ(arrival.truncate_flag, DAT_FALSE);
  EXPECT_EQ(query_request(arrival.cr_handle).local_ep_handle, nullptr);
}

TEST_P(PublicPoints, ATakenQualifierIsInUse) {
  const Listener listener(ia, contact);
  DAT_HANDLE second = nullptr;
  // Programs that search for a free one compare this code with ==.
  EXPECT_EQ(dat_psp_create(ia, contact.qualifier, requests, {}, &second), DAT_CONN_QUAL_IN_USE);
  const Adapter other(adapter_name());
  if (other.address() != ia.address()) return;
  const Evd other_requests(other, DAT_EVD_CR_FLAG);
  EXPECT_REFUSED(dat_psp_create(other, contact.qualifier, other_requests, {}, &second), DAT_CONN_QUAL_IN_USE);
}

TEST_P(PublicPoints, UnconnectedEndpointsTakeNoQualifier) {
  std::vector<Contact> run(16);
  for (Contact& place : run) place = unused_contact(ia);
  std::vector<Endpoint> idle;
  idle.reserve(128);
  for (int i = 0; i < 128; ++i) idle.emplace_back(zone, client.receives, client.requests, client.connection);
  for (const Contact& place : run) EXPECT_NO_THROW(Listener(ia, place));
}

// Threads that start later inherit this.
void give_up_privileged_ports() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  check_system_call(syscall(SYS_capget, &header, sets.data()) == 0, "capget");
  sets[0].effective &= ~CAP_TO_MASK(CAP_NET_BIND_SERVICE);
  check_system_call(syscall(SYS_capset, &header, sets.data()) == 0, "capset");
}

CHILD_ROLE(listens_without_privilege) {
  give_up_privileged_ports();
  const Host host(argument);
  const Listener any(host.ia);
  EXPECT_GE(any.contact.qualifier, 1024U);
  const Side client(host);
  client.ep.connect(any.contact);
  complete_connection(client, any.evd, Side(host));

  // Any other code would end a program's search.
  Handle low(dat_psp_free);
  const DAT_RETURN result = dat_psp_create(host.ia, 7, any.evd, {}, low.out());
  EXPECT_TRUE(result == DAT_SUCCESS || result == DAT_CONN_QUAL_IN_USE) << describe_result(result);
}

TEST_P(PublicPoints, NeedNoPrivilegeAndAForbiddenQualifierCountsAsInUse) {
  EXPECT_EQ(Child("listens_without_privilege", adapter_name()).wait(), 0);
}

// Transports have 16-bit ports, so some of these fold onto one another. Then only the first may be given.
TEST_P(PublicPoints, TwoQualifiersThatAreBothGivenNeverAlias) {
  const DAT_CONN_QUAL base = contact.qualifier;
  std::vector<std::pair<DAT_CONN_QUAL, Handle>> given;
  for (const DAT_CONN_QUAL qualifier :
       {base, base + 0x10000, base + 0x10000 + 32001, base + (DAT_CONN_QUAL{1} << 32), DAT_CONN_QUAL{65000},
        DAT_CONN_QUAL{65535}, UINT64_MAX}) {
    Handle psp(dat_psp_free);
    const DAT_RETURN result = dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, psp.out());
    if (result == DAT_SUCCESS) {
      given.emplace_back(qualifier, std::move(psp));
    } else {
      EXPECT_REFUSED(result, DAT_CONN_QUAL_IN_USE);
    }
  }
  ASSERT_FALSE(given.empty());
  for (const auto& [qualifier, psp] : given) {
    const Side caller(host);
    caller.ep.connect({ia.address(), qualifier});
    const auto arrival = requests.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    EXPECT_EQ(arrival.conn_qual, qualifier);
    EXPECT_EQ(arrival.sp_handle.psp_handle, psp.get());
    MUST(dat_cr_reject(arrival.cr_handle, 0, nullptr));
  }
}

TEST_P(PublicPoints, FreedStopListeningWhileTheirConnectionsLive) {
  Listener listener(ia, contact);
  client.ep.connect(contact);
  complete_connection(client, listener.evd, server);
  MUST(dat_psp_free(listener.psp));
  expect_nobody_at(contact);
  transfer(client, server);

  const Listener again(ia, contact);
  const Side second_client(host);
  const Side second_server(host);
  second_client.ep.connect(contact);
  complete_connection(second_client, again.evd, second_server);
  transfer(server, client);
}

TEST_P(PublicPoints, FreedLeaveADeliveredRequestValid) {
  Listener listener(ia);
  client.ep.connect(listener.contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  listener.psp.free();
  server.ep.accept(request);
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_P(PublicPoints, MayBringAnEndpointWithEachRequest) {
  SKIP_UNLESS(ia.provider().ep_creator != DAT_PSP_CREATES_EP_NEVER);
  const Listener listener(ia, 4, DAT_PSP_PROVIDER_FLAG);
  client.ep.connect(listener.contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  Handle brought(dat_ep_free);
  *brought.out() = query_request(request).local_ep_handle;
  DAT_EP_PARAM parameters{};
  MUST(dat_ep_query(brought, DAT_EP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ep_state, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
  EXPECT_REFUSED(dat_ep_free(brought), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_TENTCONNPENDING);

  parameters = server.ep.query();
  MUST(dat_ep_modify(brought,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                         DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &parameters));
  DAT_LMR_TRIPLET segment = server.buffer.local();
  MUST(dat_ep_post_recv(brought, 1, &segment, cookie(1), {}));
  accept_on_own_endpoint(request);
  client.ep.send(client.buffer.local(), 2);
  EXPECT_EQ(server.receives.expect_completion(1).ep_handle, brought.get());
}

TEST_P(PublicPoints, TakeTheirEndpointBackOnRejection) {
  SKIP_UNLESS(ia.provider().ep_creator != DAT_PSP_CREATES_EP_NEVER);
  const Listener listener(ia, 4, DAT_PSP_PROVIDER_FLAG);
  client.ep.connect(listener.contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  DAT_EP_HANDLE brought = query_request(request).local_ep_handle;
  ASSERT_NE(brought, nullptr);
  MUST(dat_cr_reject(request, 0, nullptr));
  EXPECT_REFUSED(dat_ep_free(brought), DAT_INVALID_HANDLE);
}

class ReservedPoints : public ServicePoints {
 protected:
  ReservedPoints() { MUST(dat_rsp_create(ia, contact.qualifier, server.ep, requests, rsp.out())); }

  Handle rsp{dat_rsp_free};
};
ON_EVERY_ADAPTER(ReservedPoints);

TEST_P(ReservedPoints, HoldTheirEndpointUntilFreed) {
  DAT_RSP_PARAM parameters{};
  MUST(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.conn_qual, contact.qualifier);
  EXPECT_EQ(parameters.evd_handle, requests.get());
  EXPECT_EQ(parameters.ep_handle, server.ep.get());
  EXPECT_REFUSED(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);

  EXPECT_EQ(server.ep.state(), DAT_EP_STATE_RESERVED);
  DAT_RSP_HANDLE second = nullptr;
  EXPECT_REFUSED(dat_rsp_create(ia, unused_contact(ia).qualifier, server.ep, requests, &second),
                 DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_ep_free(server.ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RESERVED);
  MUST(dat_rsp_free(rsp));
  EXPECT_EQ(server.ep.state(), DAT_EP_STATE_UNCONNECTED);
  expect_nobody_at(contact);
}

TEST_P(ReservedPoints, OnABusyQualifierLeaveTheEndpointUnconnected) {
  DAT_RSP_HANDLE second = nullptr;
  EXPECT_REFUSED(dat_rsp_create(ia, contact.qualifier, client.ep, requests, &second), DAT_CONN_QUAL_IN_USE);
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_UNCONNECTED);
}

TEST_P(ReservedPoints, RefuseBadArgumentsAndReserveNothing) {
  const DAT_CONN_QUAL qualifier = unused_contact(ia).qualifier;
  DAT_RSP_HANDLE second = nullptr;
  EXPECT_REFUSED(dat_rsp_create(ia, qualifier, client.ep, nullptr, &second), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EVD_CR);
  EXPECT_REFUSED(dat_rsp_create(ia, qualifier, client.ep, requests, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);
  EXPECT_EQ(client.ep.state(), DAT_EP_STATE_UNCONNECTED);
}

TEST_P(ReservedPoints, ServeOneRequestOnTheirOwnEndpoint) {
  client.ep.connect(contact);
  const auto arrival = requests.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.rsp_handle, rsp.get());
  EXPECT_EQ(query_request(arrival.cr_handle).local_ep_handle, server.ep.get());
  EXPECT_EQ(server.ep.state(), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  EXPECT_REFUSED(dat_ep_free(server.ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PASSCONNPENDING);
  expect_nobody_at(contact);

  const Side other(host);
  EXPECT_REFUSED(dat_cr_accept(arrival.cr_handle, other.ep, 0, nullptr), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EP);
  accept_on_own_endpoint(arrival.cr_handle);
  transfer(client, server);
}

TEST_P(ReservedPoints, LeaveAnEndpointThatCanBeReused) {
  client.ep.connect(contact);
  accept_on_own_endpoint(requests.expect_request());
  disconnect(server, client);
  MUST(dat_ep_reset(server.ep));
  MUST(dat_ep_reset(client.ep));
  connect(server, client);
  rsp.free();
  transfer(server, client);
  MUST(dat_ep_free(server.ep));
}

TEST_P(ReservedPoints, ReleaseTheEndpointOnRejection) {
  client.ep.connect(contact);
  MUST(dat_cr_reject(requests.expect_request(), 0, nullptr));
  client.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  EXPECT_EQ(server.ep.state(), DAT_EP_STATE_UNCONNECTED);
}

// The address carries the port, as a socket's does.
class CommonPoints : public ServicePoints {
 protected:
  void SetUp() override {
    SKIP_UNLESS(ia.supports("DAT_COMMON_SERVICE_POINTS"));
    address.bytes.sin6_port = htons(contact.qualifier);
    MUST(dat_csp_create(ia, &stream, address.get(), requests, csp.out()));
  }

  DAT_COMM stream{AF_INET, SOCK_STREAM, IPPROTO_TCP};
  Address address = ia.address();
  Handle csp{dat_csp_free};
};
ON_EVERY_ADAPTER(CommonPoints);

TEST_P(CommonPoints, QueryShowsHowTheyWereMade) {
  DAT_CSP_PARAM parameters{};
  MUST(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.evd_handle, requests.get());
  EXPECT_EQ(parameters.comm->type, SOCK_STREAM);
  EXPECT_TRUE(Address::copy_of(parameters.address_ptr) == address);
  EXPECT_REFUSED(dat_csp_query(csp, DAT_CSP_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

TEST_P(CommonPoints, TakeConnectionsUntilFreed) {
  std::string greeting = "hello";
  MUST(dat_ep_common_connect(client.ep, address.get(), event_timeout(), 5, greeting.data()));
  const auto arrival = requests.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.csp_handle, csp.get());
  EXPECT_TRUE(private_data_of(arrival.cr_handle).starts_with(greeting));
  server.ep.accept(arrival.cr_handle);
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  MUST(dat_csp_free(csp));
  transfer(client, server);
  const Side late(host);
  MUST(dat_ep_common_connect(late.ep, address.get(), event_timeout(), 0, nullptr));
  late.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_P(CommonPoints, RefuseBadArguments) {
  DAT_CSP_HANDLE second = nullptr;
  DAT_COMM local{AF_UNIX, SOCK_DGRAM, 0};
  EXPECT_REFUSED(dat_csp_create(ia, &stream, address.get(), requests, &second), DAT_PORT_IN_USE);
  EXPECT_REFUSED(dat_csp_create(ia, &local, address.get(), requests, &second), DAT_COMM_NOT_SUPPORTED);
  EXPECT_REFUSED(dat_csp_create(ia, nullptr, address.get(), requests, &second), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_csp_create(ia, &stream, nullptr, requests, &second), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_csp_create(ia, &stream, address.get(), nullptr, &second), DAT_INVALID_HANDLE,
                 DAT_INVALID_HANDLE_EVD_CR);
  EXPECT_REFUSED(dat_csp_create(ia, &stream, address.get(), requests, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG5);
  EXPECT_REFUSED(dat_ep_common_connect(client.ep, address.get(), event_timeout(), 4, nullptr),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
  EXPECT_REFUSED(dat_ep_common_connect(client.ep, nullptr, event_timeout(), 0, nullptr),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

}  // namespace
}  // namespace support
