// Creating, querying, modifying and reusing endpoints.
#include "test/support/adapter_test.h"

namespace support {
namespace {

class Endpoints : public HostTest {
 protected:
  DAT_RETURN try_create(const DAT_EP_ATTR& wanted) const {
    Handle ep(dat_ep_free);
    return dat_ep_create(ia, zone, side.receives, side.requests, side.connection, &wanted, ep.out());
  }

  Side side{host};
  Side peer{host};
  DAT_EP_ATTR attributes = endpoint_attributes(ia);
};
ON_EVERY_ADAPTER(Endpoints);

TEST_P(Endpoints, QueryShowsHowTheyWereMade) {
  const DAT_EP_PARAM parameters = side.ep.query();
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.ep_state, DAT_EP_STATE_UNCONNECTED);
  EXPECT_EQ(parameters.pz_handle, zone.get());
  EXPECT_EQ(parameters.recv_evd_handle, side.receives.get());
  EXPECT_EQ(parameters.request_evd_handle, side.requests.get());
  EXPECT_EQ(parameters.connect_evd_handle, side.connection.get());
  EXPECT_EQ(parameters.srq_handle, nullptr);
  EXPECT_GE(parameters.ep_attr.max_recv_dtos, attributes.max_recv_dtos);
  EXPECT_GE(parameters.ep_attr.max_request_iov, attributes.max_request_iov);
  EXPECT_TRUE(Address::copy_of(parameters.local_ia_address_ptr) == ia.address());
  DAT_EP_PARAM unused{};
  MUST(dat_ep_query(side.ep, ~DAT_EP_PARAM_MASK{0}, &unused));
  EXPECT_REFUSED(dat_ep_query(side.ep, DAT_EP_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

TEST_P(Endpoints, DefaultsAreValidInputAndCarryData) {
  const DAT_EP_ATTR defaults = Endpoint(zone, side.receives, side.requests, side.connection).query().ep_attr;
  EXPECT_EQ(defaults.service_type, DAT_SERVICE_TYPE_RC);
  EXPECT_GE(defaults.max_recv_dtos, 16);
  EXPECT_GE(defaults.max_request_dtos, 16);
  EXPECT_GE(defaults.max_recv_iov, 4);
  EXPECT_GE(defaults.max_rdma_read_out, 4);
  const Pair pair(host, {.attributes = &defaults});
  transfer(pair.active, pair.passive);
}

TEST_P(Endpoints, RefuseAttributesThatMakeNoSense) {
  for (DAT_COUNT DAT_EP_ATTR::*count :
       {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos, &DAT_EP_ATTR::max_recv_iov,
        &DAT_EP_ATTR::max_request_iov, &DAT_EP_ATTR::max_rdma_read_in, &DAT_EP_ATTR::max_rdma_read_out}) {
    for (const DAT_COUNT value : {-1, INT32_MAX}) {
      DAT_EP_ATTR wanted = attributes;
      wanted.*count = value;
      // OFA dapl takes a negative count of reads.
      if (wanted.max_rdma_read_in < 0 || wanted.max_rdma_read_out < 0) {
        MUST(try_create(wanted));
      } else {
        EXPECT_REFUSED(try_create(wanted), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
      }
    }
  }
  attributes.recv_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG;
  EXPECT_REFUSED(try_create(attributes), DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
  EXPECT_REFUSED(dat_ep_create(ia, zone, side.receives, side.requests, side.connection, nullptr, nullptr),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG7);
}

TEST_P(Endpoints, RefuseEvdsOfTheWrongStream) {
  DAT_EP_HANDLE ep = nullptr;
  EXPECT_REFUSED(dat_ep_create(ia, zone, side.connection, side.requests, side.connection, nullptr, &ep),
                 DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_RECV);
  EXPECT_REFUSED(dat_ep_create(ia, zone, side.receives, side.connection, side.connection, nullptr, &ep),
                 DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_REQUEST);
  EXPECT_REFUSED(dat_ep_create(ia, zone, side.receives, side.requests, side.receives, nullptr, &ep),
                 DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CONN);
}

TEST_P(Endpoints, MayOnlySendOrOnlyReceive) {
  DAT_EP_ATTR sending = attributes;
  DAT_EP_ATTR receiving = attributes;
  sending.max_recv_dtos = 0;
  receiving.max_request_dtos = 0;
  const Endpoint sender(zone, nullptr, side.requests, side.connection, &sending);
  const Endpoint receiver(zone, peer.receives, nullptr, peer.connection, &receiving);
  const Listener listener(ia);
  sender.connect(listener.contact);
  receiver.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  DAT_LMR_TRIPLET segment = side.buffer.local(0, 8);
  EXPECT_NE(dat_ep_post_recv(sender, 1, &segment, {}, {}), DAT_SUCCESS);
  EXPECT_NE(dat_ep_post_send(receiver, 1, &segment, {}, {}), DAT_SUCCESS);
  receiver.receive(peer.buffer.local(), 1);
  sender.send(segment, 2);
  side.requests.expect_completion(2);
  peer.receives.expect_completion(1);
}

TEST_P(Endpoints, StatusTellsWhichQueuesAreIdle) {
  connect(side, peer);
  const auto expect_idle = [this](DAT_BOOLEAN receives, DAT_BOOLEAN requests) {
    DAT_EP_STATE state{};
    DAT_BOOLEAN receives_idle{};
    DAT_BOOLEAN requests_idle{};
    MUST(dat_ep_get_status(side.ep, &state, &receives_idle, &requests_idle));
    EXPECT_EQ(state, DAT_EP_STATE_CONNECTED);
    EXPECT_EQ(receives_idle, receives);
    EXPECT_EQ(requests_idle, requests);
  };
  expect_idle(DAT_TRUE, DAT_TRUE);
  side.ep.receive(side.buffer.local(), 1);
  expect_idle(DAT_FALSE, DAT_TRUE);
  if (ia.makes_sends_wait()) {
    side.ep.send(side.buffer.local(0, 8), 2);
    expect_idle(DAT_FALSE, DAT_FALSE);
  }
  peer.ep.receive(peer.buffer.local(), 3);
  if (!ia.makes_sends_wait()) side.ep.send(side.buffer.local(0, 8), 2);
  side.requests.expect_completion(2);
  expect_idle(DAT_FALSE, DAT_TRUE);
  MUST(dat_ep_get_status(side.ep, nullptr, nullptr, nullptr));
}

TEST_P(Endpoints, CountTheReceivesTheyHold) {
  SKIP_UNLESS(ia.provider().ep_recv_info_supported != 0);
  connect(peer, side);
  for (uint64_t i = 0; i < 3; ++i) side.ep.receive(side.buffer.local(), i);
  DAT_COUNT held = -1;
  DAT_COUNT span = -1;
  MUST(dat_ep_recv_query(side.ep, &held, &span));
  EXPECT_EQ(held, 3);
  EXPECT_GE(span, held);
  peer.ep.send(peer.buffer.local(0, 8), 9);
  side.receives.expect_completion(0);
  MUST(dat_ep_recv_query(side.ep, &held, nullptr));
  EXPECT_EQ(held, 2);
  MUST(dat_ep_recv_query(side.ep, nullptr, nullptr));
}

TEST_P(Endpoints, ModifyDeepensTheQueues) {
  DAT_EP_PARAM wanted{};
  wanted.ep_attr.max_recv_dtos = 40;
  wanted.ep_attr.max_request_dtos = 40;
  for (const Side* end : {&side, &peer}) {
    MUST(dat_ep_modify(end->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS,
                       &wanted));
  }
  EXPECT_GE(side.ep.query().ep_attr.max_request_iov, attributes.max_request_iov);
  connect(side, peer);
  for (uint64_t i = 0; i < 40; ++i) peer.ep.receive(peer.buffer.local(), i);
  for (uint64_t i = 0; i < 40; ++i) side.ep.send(side.buffer.local(0, 8), i);
  for (uint64_t i = 0; i < 40; ++i) peer.receives.expect_completion(i);
}

TEST_P(Endpoints, ModifyMovesThemToAnotherZoneAndOtherEvds) {
  Zone first(ia);
  Evd first_data(ia, DAT_EVD_DTO_FLAG);
  Evd first_connection(ia, DAT_EVD_CONNECTION_FLAG);
  const Endpoint moved(first, first_data, first_data, first_connection);
  const DAT_EP_PARAM wanted = side.ep.query();
  MUST(dat_ep_modify(moved,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                         DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &wanted));
  first.free();
  first_data.free();
  first_connection.free();

  const Listener listener(ia);
  moved.connect(listener.contact);
  complete_connection(side, listener.evd, peer);
  moved.receive(side.buffer.local(), 1);
  peer.ep.send(peer.buffer.local(), 2);
  side.receives.expect_completion(1);
}

TEST_P(Endpoints, ModifyLosesNoPostedReceive) {
  side.ep.receive(side.buffer.local(), 1);
  DAT_EP_PARAM wanted{};
  wanted.ep_attr.max_request_dtos = 100;
  EXPECT_REFUSED(dat_ep_modify(side.ep, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &wanted), DAT_INVALID_STATE);
  connect(peer, side);
  peer.ep.send(peer.buffer.local(0, 8), 2);
  side.receives.expect_completion(1);
}

TEST_P(Endpoints, ARefusedModifyChangesNothing) {
  const Evd other(ia, DAT_EVD_DTO_FLAG);
  DAT_EP_PARAM wanted = side.ep.query();
  wanted.recv_evd_handle = other;
  wanted.ep_attr.max_request_dtos = -1;
  EXPECT_REFUSED(
      dat_ep_modify(side.ep, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &wanted),
      DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ep_modify(side.ep, DAT_EP_FIELD_EP_STATE, &wanted), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_ep_modify(side.ep, DAT_EP_FIELD_PZ_HANDLE, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG3);
  connect(peer, side);
  EXPECT_REFUSED(dat_ep_modify(side.ep, DAT_EP_FIELD_RECV_EVD_HANDLE, &wanted), DAT_INVALID_STATE);
  transfer(peer, side);
}

TEST_P(Endpoints, ResetMakesThemReusableInEitherRole) {
  MUST(dat_ep_reset(side.ep));
  const Side* active = &side;
  const Side* passive = &peer;
  for (int round = 0; round < 4; ++round) {
    connect(*active, *passive);
    EXPECT_REFUSED(dat_ep_reset(side.ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);
    transfer(*active, *passive);
    transfer(*passive, *active);
    disconnect(side, peer);
    MUST(dat_ep_reset(side.ep));
    MUST(dat_ep_reset(peer.ep));
    EXPECT_EQ(side.ep.state(), DAT_EP_STATE_UNCONNECTED);
    std::swap(active, passive);
  }
}

TEST_P(Endpoints, ResetKeepsFlushesThatAreUnread) {
  connect(side, peer);
  side.ep.receive(side.buffer.local(), 1);
  disconnect(side, peer);
  MUST(dat_ep_reset(side.ep));
  side.ep.receive(side.buffer.local(), 2);
  side.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  side.receives.expect_quiet();
}

TEST_P(Endpoints, ResetRecoversFromARejectionAndFromAFailure) {
  side.ep.connect(unused_contact(ia));
  side.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  MUST(dat_ep_reset(side.ep));
  connect(side, peer);
  side.ep.write(side.buffer.local(), peer.buffer.remote(1, peer.buffer.size()), 1);
  expect_access_error(side, 1);
  peer.connection.expect_closing();
  MUST(dat_ep_reset(side.ep));
  MUST(dat_ep_reset(peer.ep));
  connect(side, peer);
  transfer(side, peer);
}

}  // namespace
}  // namespace support
