// Which path a connection takes, and that data moves on it.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <span>
#include <sstream>

#include "test/soft/sandbox.h"
#include "test/soft/test_peer.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"
#include "test/support/scoped_variable.h"

namespace soft_test {
namespace {

using namespace support;

constexpr size_t kLarge = RemotePeer::kBufferSize;
constexpr SideOptions kLargeBuffer{.buffer_size = kLarge};

#define SKIP_WITHOUT_NAMESPACES() \
  if (!can_make_namespaces()) GTEST_SKIP() << "this system does not let us make namespaces"

uint64_t connections_on(int path, const Host& host) {
  std::array<DAT_UINT64, DCNT_IA_PATH_TCP + 1> values{};
  MUST(dat_ib_query_counters(host.ia.get(), path, values.data(), 0));
  return values[path];
}

// A send each way, a write and a read, in sizes that fit a slot, a frame and neither.
void exchange_data(const Side& side, const RemotePeer& peer) {
  unsigned seed = 0;
  for (const size_t size : {size_t{8}, size_t{5000}, kLarge - 1}) {
    side.buffer.fill(++seed, 0, size);
    peer.receive(0, size, seed);
    side.ep.send(side.buffer.local(0, size), seed);
    side.requests.expect_completion(seed);
    EXPECT_EQ(peer.next_receive().event_data.dto_completion_event_data.transfered_length, size);
    EXPECT_TRUE(peer.holds(seed, 0, size));

    peer.fill(++seed, 0, size);
    side.ep.receive(side.buffer.local(), seed);
    peer.send(0, size, seed);
    side.receives.expect_completion(seed);
    EXPECT_EQ(peer.next_request().event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
    EXPECT_TRUE(side.buffer.holds(seed, 0, size));

    side.buffer.fill(++seed, 0, size);
    side.ep.write(side.buffer.local(0, size), peer.remote(0, size), seed);
    side.requests.expect_completion(seed);
    EXPECT_TRUE(peer.holds(seed, 0, size));

    peer.fill(++seed, 0, size);
    side.ep.read(side.buffer.local(0, size), peer.remote(0, size), seed);
    side.requests.expect_completion(seed);
    EXPECT_TRUE(side.buffer.holds(seed, 0, size));
  }
}

// Returns what was logged about the connection.
std::string expect_path(int path, const std::string& adapter, const RemotePeer& peer) {
  const Capture errors(STDERR_FILENO);
  setenv("DAPL_DBG_TYPE", "8", 1);
  const Host host(adapter);
  unsetenv("DAPL_DBG_TYPE");
  const Side side(host, kLargeBuffer);
  peer.connect_from(side);
  exchange_data(side, peer);
  EXPECT_EQ(connections_on(path, host), 1U) << errors.text();
  return errors.text();
}

void expect_said(const std::string& log, const std::string& words) {
  EXPECT_NE(log.find(words), std::string::npos) << log;
}

TEST(Paths, OneUserOnOneHostSharesMemory) {
  // Job scripts still set this variable.
  const RemotePeer peer("ofa-v2-soft", {"DAPL_SOFT_CROSS_COPY=1"});
  expect_said(expect_path(DCNT_IA_PATH_RINGS, "ofa-v2-soft", peer), ": shared memory");
}

TEST(Paths, EitherSideCanForceTcp) {
  expect_said(expect_path(DCNT_IA_PATH_TCP, "ofa-v2-soft-tcp", RemotePeer("ofa-v2-soft")), ": TCP");
  expect_said(expect_path(DCNT_IA_PATH_TCP, "ofa-v2-soft", RemotePeer("ofa-v2-soft-tcp")), ": TCP");
}

TEST(Paths, AMisspeltParameterIsRefused) {
  std::string name = "soft-misspelt";
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_REFUSED(dat_ia_open(name.data(), 8, &async_evd, &ia), DAT_INVALID_PARAMETER);
}

// Restricts itself in the way that `argument` names, and then connects to its parent and accepts from it.
CHILD_ROLE(restricted) {
  const auto limit_files_to = [](rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    check_system_call(setrlimit(RLIMIT_FSIZE, &limit) == 0, "setrlimit");
  };
  if (argument == "no file") limit_files_to(0);
  if (argument == "small files") limit_files_to(512 << 10);
  if (argument == "no memfd") forbid_system_call(SYS_memfd_create);
  const Host host("ofa-v2-soft");
  const Side active(host, kLargeBuffer);
  const Side passive(host, kLargeBuffer);
  const Listener listener(host.ia);
  // Shared memory that has come cannot be checked for its seals without this call.
  if (argument == "no seals") forbid_reading_seals();
  parent.tell(listener.contact);
  passive.ep.accept(listener.evd.expect_request());
  active.ep.connect(parent.hear<Contact>());
  for (const Side* side : {&passive, &active}) {
    side->connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    side->buffer.fill(1);
    side->ep.send(side->buffer.local(), 1);
    side->requests.expect_completion(1);
  }
  parent.tell(connections_on(DCNT_IA_PATH_TCP, host));
}

TEST(Paths, WhenTheRingsCannotBeSetUpTheConnectionGoesWithout) {
  const Host host("ofa-v2-soft");
  // Only the passive end makes a connection's memory.
  for (const auto& [restriction, without_rings] :
       {std::pair{"no file", 2U}, {"no memfd", 2U}, {"small files", 1U}, {"no seals", 2U}}) {
    const Capture errors(STDERR_FILENO);
    Child child("restricted", restriction);
    const Side active(host, kLargeBuffer);
    const Side passive(host, kLargeBuffer);
    const Listener listener(host.ia);
    for (const Side* side : {&active, &passive}) side->ep.receive(side->buffer.local(), 1);
    active.ep.connect(child.hear<Contact>());
    child.tell(listener.contact);
    passive.ep.accept(listener.evd.expect_request());
    for (const Side* side : {&active, &passive}) {
      side->receives.expect_completion(1);
      EXPECT_TRUE(side->buffer.holds(1)) << restriction;
    }
    EXPECT_EQ(child.hear<uint64_t>(), without_rings) << restriction;
    EXPECT_EQ(child.wait(), 0) << restriction;
    if (restriction == std::string("small files")) expect_said(errors.text(), "RLIMIT_FSIZE is 524288");
  }
}

TEST(Paths, APeerInAnotherPidNamespaceUsesTheRings) {
  SKIP_WITHOUT_NAMESPACES();
  expect_path(DCNT_IA_PATH_RINGS, "ofa-v2-soft", RemotePeer("ofa-v2-soft", {kInOwnPidNamespace}));
}

#define SKIP_WITH_ONE_USER() \
  if (!can_become_another_user()) GTEST_SKIP() << "only root can become another user"

// Opens the adapter once as root, for the files that only root may read. Tells how its connect has ended.
CHILD_ROLE(connects_as_another_user) {
  Host(argument).ia.free();
  become_another_user();
  const Host host(argument);
  const Side side(host);
  side.ep.connect(parent.hear<Contact>());
  parent.tell(side.connection.next().event_number);
  parent.hear<bool>();
}

TEST(Users, ALoopbackEntryRefusesAnother) {
  SKIP_WITH_ONE_USER();
  for (const char* adapter : {"ofa-v2-soft", "ofa-v2-soft-tcp", "soft-ipv6"}) {
    const Capture errors(STDERR_FILENO);
    const Child child("connects_as_another_user", adapter);
    const Host host(adapter);
    const Listener listener(host.ia);
    child.tell(listener.contact);
    EXPECT_EQ(child.hear<DAT_EVENT_NUMBER>(), DAT_CONNECTION_EVENT_NON_PEER_REJECTED) << adapter;
    listener.evd.expect_quiet();
    expect_said(errors.text(), "another user's");
    EXPECT_TRUE(eventually([&] { return errors.text().find("user 65534's") != std::string::npos; }));
  }
}

TEST(Users, AnEntryThatSaysSoServesAnotherOverTcp) {
  SKIP_WITH_ONE_USER();
  const Child child("connects_as_another_user", "ofa-v2-soft");
  const Host host("soft-anyuser");
  const Side side(host);
  const Listener listener(host.ia);
  child.tell(listener.contact);
  side.ep.accept(listener.evd.expect_request());
  EXPECT_EQ(child.hear<DAT_EVENT_NUMBER>(), DAT_CONNECTION_EVENT_ESTABLISHED);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  EXPECT_EQ(connections_on(DCNT_IA_PATH_TCP, host), 1U);
}

constexpr int kConnectsAfterTheDrop = 20;

CHILD_ROLE(listens_and_drops_its_privileges) {
  const Host host(argument);
  const Listener listener(host.ia);
  become_another_user();
  parent.tell(listener.contact);
  for (int i = 0; i < kConnectsAfterTheDrop; ++i) {
    const Side side(host);
    side.ep.accept(listener.evd.expect_request());
    parent.hear<bool>();
  }
}

TEST(Users, AServerThatDropsItsPrivilegesStillServesItsOpener) {
  SKIP_WITH_ONE_USER();
  for (const char* adapter : {"ofa-v2-soft", "ofa-v2-soft-tcp"}) {
    const Child child("listens_and_drops_its_privileges", adapter);
    const Host host(adapter);
    const auto contact = child.hear<Contact>();
    for (int i = 0; i < kConnectsAfterTheDrop; ++i) {
      const Side side(host);
      side.ep.connect(contact);
      side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      child.tell(true);
    }
  }
}

CHILD_ROLE(has_no_sock_diag) {
  const Host host(argument);
  forbid_sock_diag();
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

TEST(Users, AreToldApartWithoutSockDiag) {
  EXPECT_EQ(Child("has_no_sock_diag", "ofa-v2-soft-tcp").wait(), 0);
}

TEST(Paths, OneEvdServesBothChannels) {
  const RemotePeer near("ofa-v2-soft");
  const RemotePeer far("ofa-v2-soft-tcp");
  const Host host("ofa-v2-soft");
  const Side side(host);
  near.connect_from(side);
  Side borrowed(host);
  borrowed.ep.free();
  MUST(dat_ep_create(host.ia, host.zone, side.receives, side.requests, borrowed.connection, nullptr,
                     borrowed.ep.out()));
  far.connect_from(borrowed);
  ASSERT_EQ(connections_on(DCNT_IA_PATH_RINGS, host), 1U);
  ASSERT_EQ(connections_on(DCNT_IA_PATH_TCP, host), 1U);

  for (unsigned round = 1; round <= 20; ++round) {
    const bool by_tcp = round % 2 == 0;
    const RemotePeer& peer = by_tcp ? far : near;
    (by_tcp ? borrowed : side).ep.receive(side.buffer.local(), round);
    peer.fill(round, 0, 100);
    peer.send(0, 100, round);
    side.receives.expect_completion(round);
    EXPECT_TRUE(side.buffer.holds(round, 0, 100));
    peer.next_request();
  }
}

TEST(Paths, AQualifierIsTakenForEveryProcessAndEntry) {
  const RemotePeer peer("ofa-v2-soft");
  for (const char* name : {"ofa-v2-soft", "ofa-v2-soft-tcp"}) {
    const Host host(name);
    const Evd evd(host.ia, DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    EXPECT_REFUSED(dat_psp_create(host.ia, peer.contact().qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp),
                   DAT_CONN_QUAL_IN_USE);
  }
}

void expect_tcp_between(const std::string& near_address, const std::string& far_address) {
  const TwoHosts hosts(near_address, far_address);
  expect_path(DCNT_IA_PATH_TCP, "soft-veth", hosts.on_far_host([] { return RemotePeer("soft-veth"); }));
}

TEST(Hosts, MeetOverIpv4) {
  SKIP_WITHOUT_NAMESPACES();
  expect_tcp_between("192.0.2.1/24", "192.0.2.2/24");
}

TEST(Hosts, MeetOverIpv6) {
  SKIP_WITHOUT_NAMESPACES();
  expect_tcp_between("2001:db8::1/64", "2001:db8::2/64");
}

TEST(Hosts, Ipv6OnOneHostUsesSharedMemory) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  const RemotePeer peer("soft-ipv6");
  EXPECT_FALSE(peer.contact().address.is_ipv4());
  expect_path(DCNT_IA_PATH_RINGS, "soft-ipv6", peer);
}

TEST(Hosts, OneVariableMovesTheLoopbackEntriesToTheNetwork) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  const ScopedVariable moved("DAPL_SOFT_NETDEV", "veth0");
  for (const char* adapter : {"ofa-v2-soft", "ofa-v2-soft-tcp"})
    expect_path(DCNT_IA_PATH_TCP, adapter, hosts.on_far_host([&] { return RemotePeer(adapter); }));
}

// Returns what was logged.
std::string expect_open_to_fail(std::string name) {
  const Capture errors(STDERR_FILENO);
  const ScopedVariable explained("DAPL_DBG_TYPE", "1");
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_NE(dat_ia_open(name.data(), 8, &async_evd, &ia), DAT_SUCCESS);
  return errors.text();
}

TEST(Hosts, AnOpenOnAnInterfaceThatIsDownOrAbsentNamesTheCause) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  {
    const Adapter ia("soft-veth");
    EXPECT_EQ(ia.attribute("DAT_IB_PORT_STATUS"), "ACTIVE");
    TwoHosts::ip("link set veth0 down");
    DAT_PROVIDER_ATTR now{};
    MUST(dat_ia_query(ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &now));
    EXPECT_TRUE(std::ranges::any_of(std::span(now.provider_specific_attr, now.num_provider_specific_attr),
                                    [](const DAT_NAMED_ATTR& each) {
                                      return each.name == std::string("DAT_IB_PORT_STATUS") &&
                                             each.value == std::string("DOWN");
                                    }));
  }
  expect_said(expect_open_to_fail("soft-veth"), "\"veth0\" is down");
  const ScopedVariable moved("DAPL_SOFT_NETDEV", "veth7");
  expect_said(expect_open_to_fail("ofa-v2-soft"), "DAPL_SOFT_NETDEV");
}

TEST(Hosts, ALoopbackAddressOfAnotherHostDoesNotLeadToThisOne) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  for (const char* adapter : {"ofa-v2-soft", "ofa-v2-soft-tcp"}) {
    const RemotePeer far = hosts.on_far_host([&] { return RemotePeer(adapter); });
    const Capture errors(STDERR_FILENO);
    const Host host(adapter);
    const Listener namesake(host.ia, {host.ia.address(), far.contact().qualifier});
    const Side side(host);
    side.ep.connect(far.contact());
    side.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
    namesake.evd.expect_quiet();
    expect_said(errors.text(), "set DAPL_SOFT_NETDEV");
  }
}

// The last message of the handshake is never confirmed, and nothing is sent after it.
TEST(Hosts, AListenerThatIsLostAsItAcceptsIsNoticed) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  Contact contact;
  const dapl::Descriptor listener = hosts.on_far_host([&] { return listen_on("veth0", contact); });
  const ScopedVariable limit("DAPL_SOFT_SILENCE_S", "1");
  const Capture errors(STDERR_FILENO);
  const Host host("soft-veth");
  const Side side(host);
  side.ep.connect(contact);
  await_input(listener);
  const dapl::Descriptor socket(accept(listener.get(), nullptr, nullptr), "accept");
  await_input(socket);
  ignore_input(socket);
  dapl::soft::send_message(socket, {.kind = dapl::soft::CmMessage::Kind::Accept});
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  expect_said(errors.text(), "silent for 1 s");
}

size_t bytes_sent_through(const std::string& interface) {
  std::istringstream words(read_file("/proc/thread-self/net/dev"));
  std::string word;
  while (words >> word && word != interface + ':') continue;
  for (int column = 0; column <= 8; ++column) words >> word;
  return std::stoul(word);
}

// The kernel's route to the subnet leads through the interface that came first, which here leads nowhere.
TEST(Hosts, DataLeavesThroughTheNamedOfTwoInterfacesOnOneSubnet) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  for (const char* command :
       {"link add other0 type veth peer name other1", "link set other0 up", "link set other1 up",
        "address add 192.0.2.3/24 dev other0", "route prepend 192.0.2.0/24 dev other0"})
    TwoHosts::ip(command);
  expect_path(DCNT_IA_PATH_TCP, "soft-veth", hosts.on_far_host([] { return RemotePeer("soft-veth"); }));
  EXPECT_GT(bytes_sent_through("veth0"), 2 * kLarge);
}

TEST(Hosts, AListenerIsOnlyOnItsOwnAddress) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  const RemotePeer on_loopback = hosts.on_far_host([] { return RemotePeer("ofa-v2-soft"); });
  const Host host("soft-veth");
  const Side side(host);
  const sockaddr_in far{.sin_family = AF_INET, .sin_addr = {inet_addr("192.0.2.2")}};
  Contact contact{.qualifier = on_loopback.contact().qualifier};
  std::memcpy(&contact.address.bytes, &far, sizeof far);
  side.ep.connect(contact);
  side.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

// The near side has a send under way, and the far side is idle.
TEST(Hosts, APartitionEndsTheConnectionOnceOnEachSide) {
  SKIP_WITHOUT_NAMESPACES();
  const TwoHosts hosts("192.0.2.1/24", "192.0.2.2/24");
  const RemotePeer peer =
      hosts.on_far_host([] { return RemotePeer("soft-veth", {"DAPL_SOFT_SILENCE_S=2"}); });
  setenv("DAPL_SOFT_SILENCE_S", "2", 1);
  const Host host("soft-veth");
  unsetenv("DAPL_SOFT_SILENCE_S");
  const Side side(host, kLargeBuffer);
  peer.connect_from(side);
  exchange_data(side, peer);
  side.ep.receive(side.buffer.local(), 1);
  peer.receive(0, 8, 2);

  const Capture errors(STDERR_FILENO);
  hosts.partition();
  side.ep.send(side.buffer.local(0, 100), 3);
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  side.requests.expect_completion(3, DAT_DTO_ERR_FLUSHED);
  side.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  side.connection.expect_quiet();
  expect_said(errors.text(), "silent for 2 s");

  EXPECT_EQ(peer.next_connection_event().event_number, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_EQ(peer.next_receive().event_data.dto_completion_event_data.status, DAT_DTO_ERR_FLUSHED);
}

// Whatever could outlive a process has a name in a file system: an open file, a mapping or a socket's path.
TEST(Traces, NothingThatAConnectionUsesHasAFile) {
  RemotePeer peer("ofa-v2-soft");
  const Host host("ofa-v2-soft");
  const Side side(host, kLargeBuffer);
  const std::vector<int> before = open_descriptors();
  peer.connect_from(side);
  exchange_data(side, peer);

  std::istringstream maps(read_file("/proc/" + std::to_string(peer.pid()) + "/maps"));
  int shared_mappings = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") == std::string::npos) continue;
    ++shared_mappings;
    expect_said(line, "/memfd:dapl-soft (deleted)");
  }
  EXPECT_GT(shared_mappings, 0);
  const std::string name = "dapl-soft/" + std::to_string(geteuid()) + "/127.0.0.1/" +
                           std::to_string(peer.contact().qualifier) + "\n";
  const std::string sockets = read_file("/proc/net/unix");
  const size_t named = sockets.find(" @" + name);
  ASSERT_NE(named, std::string::npos) << sockets;
  // With its inode, because a test that runs beside this one may take the name as soon as it is free.
  const size_t inode = sockets.rfind(' ', named - 1);
  const std::string peers_socket = sockets.substr(inode, named - inode) + " @" + name;

  peer.kill();
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_EQ(read_file("/proc/net/unix").find(peers_socket), std::string::npos);
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace soft_test
