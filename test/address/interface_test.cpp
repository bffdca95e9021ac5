// Interfaces as sites set them up. Each test runs in a child process, in a network namespace of its own.
#include "dapl/net/interface.h"

#include <gtest/gtest.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "dapl/base/error.h"
#include "dapl/net/socket.h"

namespace {

using dapl::Descriptor;
using dapl::Interface;
using dapl::local_address;

constexpr int kNoNamespaces = 77;

void run_shell(const std::string& commands) {
  ASSERT_EQ(std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + commands).c_str()), 0) << commands;
}

void in_own_network(const char* set_up, void (*body)()) {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 ||
        !(std::ofstream("/proc/self/uid_map") << user << std::flush))
      _exit(kNoNamespaces);
    run_shell(std::string("ip link set lo up; ") + set_up);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoNamespaces) GTEST_SKIP() << "no user namespaces here";
  EXPECT_EQ(status, 0);
}

// The kernel notes a change of carrier a moment late.
bool becomes(const Interface& interface, Interface::State state) {
  for (int i = 0; i < 3000 && interface.state() != state; ++i) usleep(10'000);
  return interface.state() == state;
}

std::string device_of(const Descriptor& socket) {
  std::array<char, IFNAMSIZ> name{};
  socklen_t size = name.size();
  EXPECT_EQ(getsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), &size), 0);
  return name.data();
}

TEST(Interfaces, AnAlternativeNameOfAnyLengthGivesTheAddress) {
  in_own_network(
      "ip link add data0 type veth peer name far0; ip address add 198.18.7.1/24 dev data0; "
      "ip link property add dev data0 altname ens1 altname enp175s0f1np1v127x",
      [] {
        EXPECT_STREQ(local_address("ens1").text().data(), "198.18.7.1");
        EXPECT_STREQ(local_address("enp175s0f1np1v127x").text().data(), "198.18.7.1");
        EXPECT_THROW(local_address(std::string(9000, 'x')), dapl::Error);
      });
}

TEST(Interfaces, ALinkLocalIpv6AddressIsTakenOnlyIfSpelledOut) {
  in_own_network("ip link add data0 up type veth peer name far0; ip address add fe80::7/64 dev data0 nodad",
                 [] {
                   EXPECT_THROW(local_address("data0"), dapl::Error);
                   EXPECT_STREQ(local_address("auto").text().data(), "127.0.0.1");
                   EXPECT_STREQ(local_address("fe80::7").text().data(), "fe80::7");
                 });
}

TEST(Interfaces, AHostsOnlyRoutableAddressMayBeOnLoopback) {
  in_own_network("ip address add 198.18.7.1/32 dev lo", [] {
    EXPECT_STREQ(local_address("auto").text().data(), "198.18.7.1");
    EXPECT_STREQ(local_address("lo").text().data(), "127.0.0.1");
  });
}

TEST(Interfaces, TheStateFollowsTheLink) {
  in_own_network("ip link add data0 type veth peer name far0; ip address add 198.18.7.1/24 dev data0", [] {
    const Interface interface(local_address("data0"));
    EXPECT_EQ(interface.state(), Interface::State::Down);
    EXPECT_THROW(interface.require_up(), dapl::Error);
    run_shell("ip link set data0 up");
    EXPECT_TRUE(becomes(interface, Interface::State::NoCarrier));
    run_shell("ip link set far0 up");
    EXPECT_TRUE(becomes(interface, Interface::State::Up));
    interface.require_up();
  });
}

TEST(Interfaces, OfTwoOnOneSubnetTheNamedOneIsUsed) {
  in_own_network(
      "ip link add data0 up type veth peer name data1; ip link set data1 up; "
      "ip address add 198.18.7.1/24 dev data0; ip address add 198.18.7.2/24 dev data1",
      [] {
        const Interface second(local_address("data1"));
        dapl::Address peer = second.address();
        peer.v4.sin_addr.s_addr += htonl(1);
        EXPECT_EQ(device_of(second.socket_for(peer)), "data1");

        const std::vector<Descriptor> listening = second.listen(2000);
        ASSERT_EQ(listening.size(), 2U);
        EXPECT_TRUE(second.listen(2000).empty());
        // This host's other address reaches it too.
        const Descriptor client = Interface(local_address("data0")).socket_for(second.address());
        dapl::Address own;
        ASSERT_EQ(dapl::start_connect(client, second.address().with_port(2000), own), 0);
        pollfd request{.fd = listening.back().get(), .events = POLLIN};
        ASSERT_EQ(poll(&request, 1, 30'000), 1);
        EXPECT_EQ(device_of(Descriptor(accept(request.fd, nullptr, nullptr), "accept")), "data1");
      });
}

}  // namespace
