// The choice of address and GID on hosts as sites set them up. Each test puts the guest's network back.
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

#include "test/support/child.h"
#include "test/support/names.h"
#include "test/verbs/two_guests.h"

namespace verbs_test {
namespace {

constexpr const char* kLabGid = "0000:0000:0000:0000:0000:ffff:c612:0001";

// The kernel updates the table a moment after an address has changed.
void await_gid(const std::string& ending, bool present = true) {
  const std::string search = "grep -qs \"" + ending + "\\$\" /sys/class/infiniband/rxe0/ports/1/gids/?";
  if (!eventually([&] { return (std::system(search.c_str()) == 0) == present; }))
    fail("no change of GID " + ending);
}

void rename_interface(const std::string& from, const std::string& to) {
  shell("ip link set " + from + " down");
  EXPECT_TRUE(port_becomes("DOWN"));
  shell("ip link set " + from + " name " + to + " up");
  EXPECT_TRUE(port_becomes("ACTIVE"));
  await_gid("c612:0001");
}

class Addresses : public VerbsTest {
 protected:
  ~Addresses() override {
    shell(
        "for link in docker0 pod0 blue; do ip link delete $link 2>/dev/null; done; ip -4 address flush dev "
        "lab0");
    await_gid("ffff:....:....", false);
    shell("ip address add 198.18.0.1/24 dev lab0");
    await_gid("c612:0001");
  }

  // Gives the lab's address the GID index after that of another.
  static void put_behind(const std::string& address, const std::string& gid_ending) {
    shell("ip -4 address flush dev lab0");
    await_gid("c612:0001", false);
    shell("ip address add " + address + " dev lab0");
    await_gid(gid_ending);
    shell("ip address add 198.18.0.1/24 dev lab0");
    await_gid("c612:0001");
  }
};
ON_EVERY_ADAPTER(Addresses);

TEST_P(Addresses, AGidThatMovesIsFollowed) {
  const Host host(adapter_name());
  const Pair holds_the_old_index(host);
  shell("ip address delete 198.18.0.1/24 dev lab0");
  if (!uses_rdma_cm()) expect_async(host.ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, host.ia);
  await_gid("c612:0001", false);
  shell("ip address add 198.18.0.1/24 dev lab0");
  await_gid("c612:0001");
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

TEST_P(Addresses, ALinkLocalAddressBesideTheRealOneIsPassedOver) {
  put_behind("169.254.7.7/16", "a9fe:0707");
  const Host host(adapter_name());
  EXPECT_EQ(host.ia.attribute("DAT_IB_GID"), kLabGid);
  EXPECT_EQ(Adapter("ofa-v2-auto").attribute("DAT_IB_GID"), kLabGid);
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

// As a pod that has a macvlan interface on the host's device, whose GID comes after the host's.
CHILD_ROLE(opens_in_a_pod) {
  check_system_call(unshare(CLONE_NEWNET) == 0, "unshare");
  parent.tell(true);
  parent.hear<bool>();
  shell("ip link set lo up && ip address add 198.18.0.5/24 dev pod0 && ip link set pod0 up");
  await_gid("c612:0005");
  EXPECT_EQ(Adapter(argument).attribute("DAT_IB_GID"), "0000:0000:0000:0000:0000:ffff:c612:0005");
}

TEST_P(Addresses, AnotherNamespacesGidIsNotTaken) {
  shell("ip link add pod0 link lab0 type macvlan");
  Child pod("opens_in_a_pod", uses_rdma_cm() ? "ofa-v2-auto" : adapter_name());
  pod.hear<bool>();
  shell("ip link set pod0 netns " + std::to_string(pod.pid()));
  pod.tell(true);
  EXPECT_EQ(pod.wait(), 0);
}

class SocketAddresses : public Addresses {};
INSTANTIATE_TEST_SUITE_P(On, SocketAddresses, testing::Values("lab-scm"), adapter_label);

TEST_P(SocketAddresses, ABridgeOfThisHostIsNotPublishedAndAConnectToItSaysWhatToSet) {
  const Address real = Adapter(adapter_name()).address();
  shell(
      "ip link add docker0 type bridge && ip link add pod0 master docker0 up type dummy && "
      "ip address add 172.17.0.1/16 dev docker0 && ip link set docker0 up");
  ASSERT_TRUE(eventually([] { return read_file("/sys/class/net/docker0/operstate").starts_with("up"); }));
  rename_interface("lab0", "ib0");
  EXPECT_EQ(Adapter(adapter_name()).address(), real);
  {
    const ScopedVariable wrong("DAPL_SCM_NETDEV", "docker0");
    const Host host(adapter_name());
    const Side side(host);
    const Capture errors(STDERR_FILENO);
    side.ep.connect(unused_contact(host.ia));
    side.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    EXPECT_MENTIONS(errors.text(), "DAPL_SCM_NETDEV");
    EXPECT_MENTIONS(errors.text(), "ib0 198.18.0.1");
  }
  rename_interface("ib0", "lab0");
}

TEST_P(SocketAddresses, AnInterfaceInAVrfListensAndConnects) {
  shell(
      "ip link add blue up type vrf table 10 && ip link set lab0 master blue && "
      "ip link add pod0 up type dummy && ip address add 198.18.9.1/24 dev pod0");
  await_gid("c612:0001");
  for (const char* interface : {"", "lab0", "pod0"}) {
    SCOPED_TRACE(interface);
    const ScopedVariable named("DAPL_SCM_NETDEV", interface);
    const Host host(adapter_name());
    const Pair pair(host);
  }
}

TEST_P(SocketAddresses, AnAddressOnLoopbackIsPublishedIfThereIsNoOther) {
  shell("ip -4 address flush dev lab0 && ip address add 198.18.5.1/32 dev lo");
  await_gid("c612:0001", false);
  {
    const Host host(adapter_name());
    EXPECT_EQ(host.ia.attribute("DAT_AUTO_CHOSEN"), "lo 198.18.5.1");
    const Pair pair(host);
  }
  shell("ip address delete 198.18.5.1/32 dev lo");
}

class RdmaCmAddresses : public Addresses {};
INSTANTIATE_TEST_SUITE_P(On, RdmaCmAddresses, testing::Values("lab-cma"), adapter_label);

TEST_P(RdmaCmAddresses, AnInterfaceWithOnlyALinkLocalIpv6AddressDoesNotOpen) {
  shell("ip -4 address flush dev lab0 && ip -6 address flush dev lab0 scope global");
  expect_no_open("lab-cma", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  expect_no_open("ofa-v2-auto", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
}

// Each guest has an address on VLANs of its one port, and none on the port itself.
class Vlans : public TwoGuests {
 protected:
  Vlans() { shell("ip -4 address flush dev lab0"); }
  ~Vlans() override { shell("for vlan in 43 44 45; do ip link delete vlan$vlan 2>/dev/null; done; true"); }

  static void join(std::initializer_list<int> vlans) {
    await_gid("ffff:....:....", false);
    for (const int vlan : vlans) {
      shell("v=" + std::to_string(vlan) +
            "; ip link add vlan$v link lab0 up type vlan id $v && ip address add 198.18.$v.$LAB_GUEST/24 dev "
            "vlan$v");
      await_gid("c612:$(printf %02x " + std::to_string(vlan) + ")0$LAB_GUEST");
    }
  }

  static void connect_and_send() {
    const Host host(adapter_name());
    const Side side(host);
    const Listener listener(host.ia);
    side.ep.receive(side.buffer.local(64, 64), 1);
    const Contact contact = exchange(listener.contact);
    is_active() ? side.ep.connect(contact) : side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    side.ep.send(side.buffer.local(0, 8), 2);
    side.requests.expect_completion(2);
    side.receives.expect_completion(1);
    meet("done");
  }
};
INSTANTIATE_TEST_SUITE_P(On, Vlans, testing::Values("lab-scm", "lab-ucm"), adapter_label);

TEST_P(Vlans, JoinedInOppositeOrderArePaired) {
  is_active() ? join({43, 45}) : join({45, 43});
  connect_and_send();
}

TEST_P(Vlans, TheOneThatBothHaveIsFound) {
  is_active() ? join({43, 44, 45}) : join({45});
  connect_and_send();
}

}  // namespace
}  // namespace verbs_test
