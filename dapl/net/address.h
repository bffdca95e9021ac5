// Adapter addresses, and how a dat.conf entry names one.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dapl {

using AddressText = std::array<char, 64>;

// The 28 bytes behind a DAT_IA_ADDRESS_PTR.
union Address {
  sockaddr_in6 v6{};
  sockaddr_in v4;
  sockaddr any;

  // Reads 16 bytes of an IPv4 address and 28 of an IPv6 one. Throws DAT_INVALID_ADDRESS for other families.
  static Address from(const sockaddr& address);

  int family() const { return any.sa_family; }
  socklen_t length() const { return family() == AF_INET6 ? sizeof v6 : sizeof v4; }
  uint16_t port() const { return ntohs(v4.sin_port); }
  Address with_port(uint16_t port) const;
  bool same_host(const Address& other) const;
  bool is_loopback() const;

  // For the log: `address.text().data()`. Without the port.
  AddressText text() const;
};

struct InterfaceAddress {
  std::string name;
  unsigned flags;  // IFF_*
  Address address;
};

// Every IPv4 and IPv6 address of this host, in the kernel's order.
std::vector<InterfaceAddress> interface_addresses();

// The address meant by an interface name (IPv4 first), a numeric address of this host, or the host's own
// name. Only the last can involve the resolver. Throws an Error that says what is wrong.
Address local_address(std::string_view name);

// The port for a connection qualifier, as the rdma_cm provider of OFA dapl maps it.
constexpr uint16_t port_for_qualifier(uint64_t qualifier) {
  return static_cast<uint16_t>(qualifier <= UINT16_MAX ? qualifier : 33534 + qualifier % 32001);
}

}  // namespace dapl
