// Which path a connection takes, and that data moves on it.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "test/soft/sandbox.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"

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

uint64_t shared_memory_connections(const Host& host) {
  return connections_on(DCNT_IA_PATH_CROSS_COPY, host) + connections_on(DCNT_IA_PATH_RINGS, host);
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

// Under Yama a parent may still copy to its child, up to scope 1.
TEST(Paths, OneUserOnOneHostCopiesAcrossProcesses) {
  if (struct stat yama{}; stat("/proc/sys/kernel/yama/ptrace_scope", &yama) == 0) {
    if (std::stoi(read_file("/proc/sys/kernel/yama/ptrace_scope")) > 1) GTEST_SKIP() << "Yama forbids it";
  }
  const std::string log = expect_path(DCNT_IA_PATH_CROSS_COPY, "ofa-v2-soft", RemotePeer("ofa-v2-soft"));
  expect_said(log, "shared memory with cross-process copy");
}

TEST(Paths, TheSettingOnOneSideLeavesTheRings) {
  const RemotePeer peer("ofa-v2-soft", {"DAPL_SOFT_CROSS_COPY=0"});
  expect_said(expect_path(DCNT_IA_PATH_RINGS, "ofa-v2-soft", peer), "DAPL_SOFT_CROSS_COPY=0");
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

CHILD_ROLE(refused_from_the_start) {
  expect_said(expect_path(DCNT_IA_PATH_RINGS, "ofa-v2-soft", RemotePeer("ofa-v2-soft")),
              "the system refuses process_vm_readv");
}

TEST(Paths, ASeccompRefusalLeavesTheRings) {
  EXPECT_EQ(Child("refused_from_the_start", "", {kUnderSeccomp}).wait(), 0);
}

// As between a parent and its child under Yama.
TEST(Paths, ARefusalOfOneSideAloneLosesNothing) {
  const RemotePeer peer("ofa-v2-soft", {kUnderSeccomp});
  const Host host("ofa-v2-soft");
  const Side side(host, kLargeBuffer);
  peer.connect_from(side);
  exchange_data(side, peer);
}

CHILD_ROLE(refused_later) {
  const RemotePeer peer("ofa-v2-soft");
  const Host host("ofa-v2-soft");
  const Side side(host, kLargeBuffer);
  peer.connect_from(side);
  exchange_data(side, peer);
  forbid_cross_copy();
  exchange_data(side, peer);
}

TEST(Paths, ARefusalInMidConnectionLosesNothing) { EXPECT_EQ(Child("refused_later", "").wait(), 0); }

TEST(Paths, APeerInAnotherPidNamespaceUsesTheRings) {
  SKIP_WITHOUT_NAMESPACES();
  expect_path(DCNT_IA_PATH_RINGS, "ofa-v2-soft", RemotePeer("ofa-v2-soft", {kInOwnPidNamespace}));
}

TEST(Paths, TwoUsersMeetOverTcp) {
  if (!can_become_another_user()) GTEST_SKIP() << "only root can start a process as another user";
  expect_path(DCNT_IA_PATH_TCP, "ofa-v2-soft", RemotePeer("ofa-v2-soft", {kAsAnotherUser}));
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
  ASSERT_EQ(shared_memory_connections(host), 1U);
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
  const RemotePeer peer("soft-ipv6", {"DAPL_SOFT_CROSS_COPY=0"});
  EXPECT_FALSE(peer.contact().address.is_ipv4());
  expect_path(DCNT_IA_PATH_RINGS, "soft-ipv6", peer);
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
  const Clock::time_point start = Clock::now();
  side.ep.send(side.buffer.local(0, 100), 3);
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_LT(microseconds_since(start), 15'000'000U) << "the default limit was used";
  side.requests.expect_completion(3, DAT_DTO_ERR_FLUSHED);
  side.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  side.connection.expect_quiet();
  expect_said(errors.text(), "DAPL_SOFT_SILENCE_S");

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
  const std::string name = "dapl-soft-2/" + std::to_string(geteuid()) + "/127.0.0.1/" +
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
