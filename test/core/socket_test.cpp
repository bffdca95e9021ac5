// Listeners and sockets that connect take their ports from one range. Socket CM and the software provider
// both rely on these.
#include "dapl/net/socket.h"

#include <gtest/gtest.h>

#include <cerrno>

namespace dapl {
namespace {

Address address_of(const Descriptor& socket) {
  Address address;
  socklen_t size = sizeof address;
  EXPECT_EQ(getsockname(socket.get(), &address.any, &size), 0);
  return address;
}

TEST(Ports, ASocketThatIsGivenThePortItDialsFindsNoListener) {
  const Address loopback = local_address("127.0.0.1");
  const Descriptor caller = tcp_socket(AF_INET);
  ASSERT_EQ(bind(caller.get(), &loopback.any, loopback.length()), 0);
  Address own;
  EXPECT_EQ(start_connect(caller, address_of(caller), own), ECONNREFUSED);
}

TEST(Ports, AListenerKeepsAnotherFromItsPortButAConnectionDoesNot) {
  const Address loopback = local_address("127.0.0.1");
  const Descriptor listener = listen_tcp(loopback);
  EXPECT_FALSE(listen_tcp(address_of(listener)));

  const Descriptor caller = tcp_socket(AF_INET);
  // Without this the port could be shared with another program's connection.
  ASSERT_EQ(bind(caller.get(), &loopback.any, loopback.length()), 0);
  Address own;
  ASSERT_EQ(start_connect(caller, address_of(listener), own), 0);
  EXPECT_EQ(own.port(), address_of(caller).port());
  EXPECT_TRUE(listen_tcp(own));
}

}  // namespace
}  // namespace dapl
