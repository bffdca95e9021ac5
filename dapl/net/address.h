// Adapter addresses, and how a dat.conf entry names one.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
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
  // 169.254.0.0/16 or fe80::/10: no router passes it on, and a host may have made it up for itself.
  bool is_link_local() const;
  // Such an address is no use without its scope, which MPI stacks do not pass on.
  bool is_ipv6_link_local() const { return family() == AF_INET6 && is_link_local(); }
  bool in_subnet(const Address& member, unsigned prefix_length) const;
  // Among the addresses of one interface, the lowest is the one to publish.
  int rank() const;

  // For the log: `address.text().data()`. Without the port.
  AddressText text() const;
};

struct InterfaceAddress {
  // How likely it is that other hosts can reach the interface, the likeliest first.
  enum class Kind {
    Network,   // a network card, what is stacked on one, or the way of the default route
    Virtual,   // a dummy or a veth: it leads out only if this is a container
    Internal,  // a bridge or a tunnel, as Docker, libvirt and VPNs make
  };

  std::string name;
  unsigned flags;  // IFF_*
  Address address;
  unsigned prefix_length = 0;
  // These two are set by classified_addresses() alone.
  Kind kind = Kind::Network;
  bool in_vrf = false;

  // Without an address's label, such as the ":1" of "eth0:1".
  std::string link_name() const { return name.substr(0, name.find(':')); }
};

// How an adapter came by an address that nobody named. Both are empty otherwise.
struct AutoChoice {
  void take(const InterfaceAddress& interface);
  void pass_over(const InterfaceAddress& interface, const char* reason);

  std::string chosen;       // "ib0 198.51.100.1"
  std::string passed_over;  // "eth0 192.0.2.1 (slower), ...", or "none"
};

// Every IPv4 and IPv6 address of this network namespace, in the kernel's order.
std::vector<InterfaceAddress> interface_addresses();
std::vector<InterfaceAddress> classified_addresses();

// The address that other hosts are likeliest to reach, among those of interfaces that are up. Among equals it
// is the first, with InfiniBand last, as in OFA dapl. Loopback if there is nothing else.
std::optional<Address> reachable_address(std::span<const InterfaceAddress> candidates,
                                         AutoChoice* choice = nullptr);

// "eth0 192.0.2.1, ib0 198.51.100.1", for a message. Leaves out loopback and link-local IPv6 addresses.
std::string list_addresses(std::span<const InterfaceAddress> candidates);

// The address meant by an interface's name or alternative name (IPv4 first, and never link-local IPv6), a
// numeric address of this host, a subnet such as "192.0.2.0/24", "auto" for reachable_address(), or the
// host's own name. Only the last can involve the resolver. Throws an Error that says what is wrong.
Address local_address(std::string_view name, AutoChoice* choice = nullptr);

// For a connect that found no listener. If `peer` is one of this host's own addresses, a peer on another host
// may have published it; this then gives "; ..." with that thought, `remedy` and the other addresses here.
// Otherwise it is empty.
std::string advice_on_own_address(const Address& peer, const char* remedy) noexcept;

// The port for a connection qualifier, as the rdma_cm provider of OFA dapl maps it.
constexpr uint16_t port_for_qualifier(uint64_t qualifier) {
  return static_cast<uint16_t>(qualifier <= UINT16_MAX ? qualifier : 33534 + qualifier % 32001);
}

}  // namespace dapl
