// What is particular to libdaplofa: how an entry names a port, and how its connections are made.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "test/support/child.h"
#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

// The entries are in the dat.conf of this folder.
class RdmaCm : public VerbsTest {
 protected:
  static Contact contact_at(const char* address) {
    sockaddr_in6 storage{};
    auto& ipv4 = reinterpret_cast<sockaddr_in&>(storage);
    ipv4.sin_family = AF_INET;
    inet_pton(AF_INET, address, &ipv4.sin_addr);
    return {{storage}, 5000};
  }
};
INSTANTIATE_TEST_SUITE_P(On, RdmaCm, testing::Values("lab-cma"), adapter_label);

#define EXPECT_SAYS(text, words) EXPECT_NE((text).find(words), std::string::npos) << (text)

TEST_P(RdmaCm, EverySpellingOfThePortOpensIt) {
  for (const char* name : {"lab-cma", "by-address", "by-host-name", "odd-second-word", "ofa-v2-auto"}) {
    SCOPED_TRACE(name);
    const Adapter ia(name);
    EXPECT_EQ(ia.address(), contact_at("198.18.0.1").address);
    EXPECT_EQ(ia.attribute("DAT_IB_PROVIDER_NAME"), "CMA");
    EXPECT_EQ(ia.attribute("DAT_IB_DEVICE_NAME"), "rxe0");
    EXPECT_EQ(ia.attribute("DAT_IB_GID"), "0000:0000:0000:0000:0000:ffff:c612:0001");
    EXPECT_EQ(ia.attribute("DAT_IB_NODE_GUID") + '\n', read_file("/sys/class/infiniband/rxe0/node_guid"));
    EXPECT_EQ(ia.attribute("DAT_IB_PORT_STATUS"), "ACTIVE");
  }
}

TEST_P(RdmaCm, AnEntryThatCannotOpenSaysWhatThereIs) {
  std::string text = expect_no_open("no-interface", DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);
  EXPECT_SAYS(text, "lab0");
  text = expect_no_open("not-rdma", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  EXPECT_SAYS(text, "rxe0");
  text = expect_no_open("no-device", DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);
  EXPECT_SAYS(text, "rxe0");
  text = expect_no_open("no-port", DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);
  EXPECT_SAYS(text, "no port 2");
  text = expect_no_open("bad-port", DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
  EXPECT_SAYS(text, "\"one\"");
}

TEST_P(RdmaCm, AutoTakesTheFastestPortThatIsUp) {
  shell(
      "ip link add lab1 type dummy && ip address add 198.18.1.1/24 dev lab1 && ip link set lab1 up && "
      "rdma link add rxe1 type rxe netdev lab1");
  // In a child, since librdmacm would keep the second device open.
  const auto auto_gives = [](const char* device) { return Child("open_auto", device).wait() == 0; };
  EXPECT_TRUE(auto_gives("rxe0"));
  EXPECT_EQ(Child("open_auto_with_a_fast_port", "rxe1").wait(), 0);
  shell("ip -4 address flush dev lab1");
  EXPECT_TRUE(auto_gives("rxe0"));
  EXPECT_EQ(Child("refuse_auto_beside_a_fast_port", "").wait(), 0);
  shell("ip address add 198.18.1.1/24 dev lab1");
  EXPECT_TRUE(eventually(
      [] { return std::system("grep -qs c612:0101 /sys/class/infiniband/rxe1/ports/1/gids/?") == 0; }));
  {
    const PulledCable pulled;
    EXPECT_TRUE(auto_gives("rxe1"));
    shell("rdma link delete rxe1 && ip link delete lab1");
    expect_no_open("ofa-v2-auto", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  }
}

CHILD_ROLE(open_auto) { EXPECT_EQ(Adapter("ofa-v2-auto").attribute("DAT_IB_DEVICE_NAME"), argument); }

CHILD_ROLE(open_auto_with_a_fast_port) {
  stand_in::pretend({.port_speed = 32});  // EDR
  open_auto_role(parent, argument);
  const Adapter ia("ofa-v2-auto");
  EXPECT_EQ(ia.attribute("DAT_AUTO_CHOSEN"), "lab1 198.18.1.1");
  EXPECT_SAYS(ia.attribute("DAT_AUTO_PASSED_OVER"), "lab0 198.18.0.1 (slower)");
}

CHILD_ROLE(refuse_auto_beside_a_fast_port) {
  stand_in::pretend({.port_speed = 32});
  const std::string text =
      expect_no_open("ofa-v2-auto", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  EXPECT_SAYS(text, "1 of rxe1 (25 Gbit/s), has no IP address");
}

TEST_P(RdmaCm, ConnectsThroughALibrdmacmThatMovesQueuePairsItself) {
  stand_in::pretend({.old_librdmacm = true});
  const Host host(adapter_name());
  const Pair pair(host);
  EXPECT_FALSE(stand_in::calls_made().contains("rdma_init_qp_attr"));
  for (ibv_qp* queue_pair : stand_in::queue_pairs()) EXPECT_EQ(query(queue_pair).min_rnr_timer, 12);
  transfer(pair.passive, pair.active);
  transfer(pair.active, pair.passive);
  disconnect(pair.active, pair.passive);

  const Side refused(host);
  refused.ep.receive(refused.buffer.local(), 1);
  refused.ep.connect(unused_contact(host.ia));
  refused.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  refused.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  EXPECT_FALSE(host.ia.supports("DAT_CONNECT_WAITS_FOR_LISTENER"));
}

// The lab's device has one port, so all that shows is the further move, to INIT on the port that the kernel
// names.
TEST_P(RdmaCm, AQueuePairFollowsItsAddressToAnotherPort) {
  const Host host(adapter_name());
  for (const bool fails_over : {false, true}) {
    stand_in::pretend({.fails_over = fails_over});
    stand_in::fail_next("rdma_init_qp_attr", EIO, 4);  // RTR and RTS at both ends pass
    const Side active(host);
    const Side passive(host);
    const Listener listener(host.ia);
    active.ep.connect(listener.contact);
    passive.ep.accept(listener.evd.expect_request());
    EXPECT_EQ(active.connection.next().event_number == DAT_CONNECTION_EVENT_ESTABLISHED, !fails_over);
    EXPECT_EQ(stand_in::failed_call(), fails_over ? "rdma_init_qp_attr" : "");
  }
}

TEST_P(RdmaCm, EachQueuePairGetsItsPeersEceOptions) {
  stand_in::pretend({.has_ece = true});
  const Host host(adapter_name());
  const Pair pair(host);
  const std::vector<ibv_qp*> both = stand_in::queue_pairs();
  EXPECT_EQ(stand_in::ece_options_set(), (std::vector{both[0]->qp_num, both[1]->qp_num}));
}

TEST_P(RdmaCm, AnAcceptWithTooSmallAnMtuNamesBoth) {
  const Host jumbo(adapter_name());
  const Side active(jumbo);
  stand_in::hold_next("rdma_connect");
  const Contact contact = unused_contact(jumbo.ia);
  active.ep.connect(contact);
  std::optional<stand_in::Hold> route_is_resolved(std::in_place);
  shell("ip link set lab0 mtu 1500");
  const Host small(adapter_name());
  const Side passive(small);
  const Listener listener(small.ia, contact);
  route_is_resolved.reset();

  const Capture errors(STDERR_FILENO);
  passive.ep.accept(listener.evd.expect_request());
  passive.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  active.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_SAYS(errors.text(), "MTU is 4096, and that of rxe0 only 1024");
  shell("ip link set lab0 mtu 9000");
}

// OFA dapl 1.2 rejects with no data at all.
TEST_P(RdmaCm, ARejectOfADat12PeerIsItsConsumers) {
  const Host host(adapter_name());
  const Side side(host);
  const Contact contact = contact_at("198.18.0.1");
  sockaddr_in address{};
  std::memcpy(&address, contact.address.get(), sizeof address);
  address.sin_port = htons(contact.qualifier);
  rdma_event_channel* const channel = rdma_create_event_channel();
  rdma_cm_id* listening = nullptr;
  ASSERT_EQ(rdma_create_id(channel, &listening, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_bind_addr(listening, reinterpret_cast<sockaddr*>(&address)), 0);
  ASSERT_EQ(rdma_listen(listening, 1), 0);

  side.ep.connect(contact);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(channel, &event), 0);
  rdma_cm_id* const request = event->id;
  rdma_ack_cm_event(event);
  EXPECT_EQ(rdma_reject(request, nullptr, 0), 0);
  EXPECT_EQ(private_data_of(side.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED)), "");
  for (rdma_cm_id* id : {request, listening}) rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
}

CHILD_ROLE(is_refused) {
  const Host host(argument);
  const Side side(host);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_P(RdmaCm, AListenerThatIsFreedRefusesTheRequestsThatItHasNotRead) {
  const Host host(adapter_name());
  Listener listener(host.ia);
  Child caller("is_refused", adapter_name());
  // An agent runs on the event thread, so meanwhile nobody reads the kernel's events.
  std::function<void()> free_under_a_request = [&] {
    caller.tell(listener.contact);
    EXPECT_TRUE(eventually(
        [] { return std::system("rdma resource show cm_id | grep -c CONNECT | grep -qx 2") == 0; }));
    listener.psp.free();
  };
  const auto call = [](DAT_PVOID work, DAT_EVD_HANDLE /*evd*/) {
    (*static_cast<std::function<void()>*>(work))();
  };
  const Cno cno(host.ia, {&free_under_a_request, call});
  const Evd trigger(host.ia, DAT_EVD_SOFTWARE_FLAG, 1, cno);
  trigger.post_software_event(1);
  EXPECT_EQ(caller.wait(), 0);
}

TEST_P(RdmaCm, ConnectsOverIpv6) {
  shell("ip address replace 2001:2::1/64 dev lab0");
  ASSERT_TRUE(eventually(
      [] { return std::system("grep -qs ^2001 /sys/class/infiniband/rxe0/ports/1/gids/?") == 0; }));
  const Host host("by-ipv6-address");
  const Pair pair(host);
  transfer(pair.active, pair.passive);
  const Side other(host);
  const Contact ipv4 = contact_at("198.18.0.1");
  EXPECT_REFUSED(dat_ep_connect(other.ep, ipv4.address.get(), ipv4.qualifier, DAT_TIMEOUT_INFINITE, 0,
                                nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
                 DAT_INVALID_ADDRESS);
}

TEST_P(RdmaCm, UnequalPeersAgreeOnTheSmallerReadDepth) {
  const Host host(adapter_name());
  DAT_EP_ATTR eager = endpoint_attributes(host.ia);
  eager.max_rdma_read_out = 16;
  const Side active(host, {.buffer_size = 1 << 20, .attributes = &eager});
  const Side passive(host, {.buffer_size = 1 << 20});
  connect(active, passive);
  EXPECT_EQ(query(stand_in::queue_pairs().front()).max_rd_atomic, 4);
  EXPECT_EQ(query(stand_in::queue_pairs().back()).max_dest_rd_atomic, 4);
  for (ibv_qp* queue_pair : stand_in::queue_pairs()) EXPECT_EQ(query(queue_pair).min_rnr_timer, 12);

  passive.buffer.fill(4);
  for (int i = 0; i < 16; ++i) {
    active.ep.read(active.buffer.local(i << 16, 1 << 16), passive.buffer.remote(i << 16, 1 << 16), i);
  }
  for (int i = 0; i < 16; ++i) active.requests.expect_completion(i);
  EXPECT_TRUE(active.buffer.holds(4));
}

// The lab's link leads nowhere, so with ARP on it no neighbour ever answers.
class AbsentPeer : public RdmaCm {
 protected:
  AbsentPeer() { shell("ip link set lab0 arp on"); }
  ~AbsentPeer() override { EXPECT_EQ(std::system("ip link set lab0 arp off"), 0); }
  const Capture errors{STDERR_FILENO};
};
INSTANTIATE_TEST_SUITE_P(On, AbsentPeer, testing::Values("lab-cma"), adapter_label);

TEST_P(AbsentPeer, TimesOutNamingTheStageWhileOthersConnect) {
  const Host host(adapter_name());
  const Side waiting(host);
  waiting.ep.connect(contact_at("198.18.0.78"));
  const Side side(host);
  side.ep.connect(contact_at("198.18.0.77"), {}, 200'000);
  const Pair pair(host);
  side.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  EXPECT_EQ(waiting.ep.state(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
  EXPECT_SAYS(errors.text(), "198.18.0.77");
  EXPECT_SAYS(errors.text(), "resolving the address, attempt 1");
}

TEST_P(AbsentPeer, IsUnreachableOnceTheRetriesAreSpent) {
  const ScopedVariable timeout("DAPL_CM_ARP_TIMEOUT_MS", "50");
  const ScopedVariable retries("DAPL_CM_ARP_RETRY_COUNT", "2");
  const Host host(adapter_name());
  const Side side(host);
  side.ep.connect(contact_at("198.18.0.79"));
  side.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  EXPECT_SAYS(errors.text(), "attempt 3");
}

}  // namespace
}  // namespace verbs_test
