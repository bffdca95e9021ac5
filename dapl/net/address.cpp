#include "dapl/net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <tuple>

#include "dapl/base/descriptor.h"
#include "dapl/base/error.h"
#include "dapl/net/link.h"

namespace dapl {
namespace {

std::span<const uint8_t> octets(const Address& address) {
  if (address.family() == AF_INET6) return address.v6.sin6_addr.s6_addr;
  return {reinterpret_cast<const uint8_t*>(&address.v4.sin_addr), sizeof address.v4.sin_addr};
}

unsigned prefix_length_of(const sockaddr* netmask) {
  if (netmask == nullptr) return 0;
  const Address mask = Address::from(*netmask);
  unsigned length = 0;
  for (const uint8_t octet : octets(mask)) length += std::popcount(octet);
  return length;
}

std::vector<std::string> interfaces_with_default_route() {
  const std::unique_ptr<FILE, int (*)(FILE*)> routes(std::fopen("/proc/thread-self/net/route", "re"),
                                                     std::fclose);
  std::vector<std::string> names;
  for (std::array<char, 256> line{};
       routes && std::fgets(line.data(), line.size(), routes.get()) != nullptr;) {
    const std::string_view text(line.data());
    const std::string_view name = text.substr(0, text.find('\t'));
    if (text.substr(name.size()).starts_with("\t00000000\t")) names.emplace_back(name);
  }
  return names;
}

// By its driver, since sites name interfaces as they please.
InterfaceAddress::Kind kind_of(const std::string& name, const Descriptor& socket) {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&info);
  if (ioctl(socket.get(), SIOCETHTOOL, &request) != 0) return InterfaceAddress::Kind::Virtual;
  const std::string_view driver = info.driver;
  if (driver == "dummy" || driver == "veth") return InterfaceAddress::Kind::Virtual;
  const bool internal = driver == "bridge" || driver == "openvswitch" || driver == "tun" || driver == "vxlan";
  return internal ? InterfaceAddress::Kind::Internal : InterfaceAddress::Kind::Network;
}

template <class Predicate>
std::optional<Address> best_address(const std::vector<InterfaceAddress>& interfaces, Predicate matches) {
  std::optional<Address> best;
  for (const InterfaceAddress& candidate : interfaces) {
    if (matches(candidate) && (!best || candidate.address.rank() < best->rank())) {
      best = candidate.address;
    }
  }
  return best;
}

bool is_own_host_name(const std::string& name) {
  std::array<char, HOST_NAME_MAX + 1> own{};
  return name == "localhost" || (gethostname(own.data(), own.size() - 1) == 0 && name == own.data());
}

std::vector<Address> resolve(const std::string& name) {
  const addrinfo hints{.ai_flags = is_own_host_name(name) ? 0 : AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = getaddrinfo(name.c_str(), nullptr, &hints, &first);
  if (status == EAI_MEMORY) throw std::bad_alloc();
  if (status != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> found;
  for (const addrinfo* item = first; item != nullptr; item = item->ai_next) {
    found.push_back(Address::from(*item->ai_addr));
  }
  return found;
}

const char* drawback_of(const InterfaceAddress& candidate) {
  if ((candidate.flags & IFF_RUNNING) == 0) return "down";
  if (candidate.address.is_link_local()) return "link-local";
  if (candidate.kind != InterfaceAddress::Kind::Network)
    return candidate.kind == InterfaceAddress::Kind::Virtual ? "virtual" : "a bridge or tunnel";
  if (candidate.address.family() == AF_INET6) return "IPv6";
  return candidate.in_vrf ? "in a VRF" : "no better";
}

std::string names_of(const std::vector<InterfaceAddress>& interfaces) {
  std::string names;
  for (const InterfaceAddress& interface : interfaces) {
    const std::string word = ' ' + interface.name;
    if ((names + ' ').find(word + ' ') == std::string::npos) names += word;
  }
  return names.empty() ? " none" : names;
}

Address address_in_subnet(const std::string& subnet, const std::vector<InterfaceAddress>& interfaces) {
  const size_t slash = subnet.find('/');
  const std::vector<Address> network = resolve(subnet.substr(0, slash));
  const char* const end = subnet.data() + subnet.size();
  unsigned length = 0;
  const auto parsed = std::from_chars(subnet.data() + slash + 1, end, length);
  if (network.empty() || parsed.ec != std::errc() || parsed.ptr != end ||
      length > 8 * octets(network[0]).size()) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "\"%s\" is not a subnet; write one like 192.0.2.0/24 in dat.conf", subnet.c_str());
  }
  const auto is_inside = [&](const InterfaceAddress& candidate) {
    return (candidate.flags & IFF_UP) != 0 && candidate.address.in_subnet(network[0], length);
  };
  if (const auto address = best_address(interfaces, is_inside)) return *address;
  throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE),
              "this host has no address in the subnet %s; name one of these instead: %s", subnet.c_str(),
              list_addresses(interfaces).c_str());
}

}  // namespace

Address Address::from(const sockaddr& address) {
  Address copy;
  if (address.sa_family == AF_INET) {
    std::memcpy(&copy.v4, &address, offsetof(sockaddr_in, sin_zero));
  } else if (address.sa_family == AF_INET6) {
    std::memcpy(&copy.v6, &address, sizeof copy.v6);
  } else {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED));
  }
  return copy;
}

Address Address::with_port(uint16_t port) const {
  Address copy = *this;
  copy.v4.sin_port = htons(port);  // both families keep it here
  return copy;
}

bool Address::same_host(const Address& other) const {
  if (family() != other.family()) return false;
  if (family() == AF_INET) return v4.sin_addr.s_addr == other.v4.sin_addr.s_addr;
  return IN6_ARE_ADDR_EQUAL(&v6.sin6_addr, &other.v6.sin6_addr);
}

bool Address::is_loopback() const {
  if (family() == AF_INET) return ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
}

bool Address::is_link_local() const {
  if (family() == AF_INET) return ntohl(v4.sin_addr.s_addr) >> 16 == (169 << 8 | 254);
  return IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr);
}

bool Address::in_subnet(const Address& member, unsigned prefix_length) const {
  if (family() != member.family()) return false;
  const std::span<const uint8_t> ours = octets(*this);
  const std::span<const uint8_t> theirs = octets(member);
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] != theirs[i]) return 8 * i + std::countl_zero<uint8_t>(ours[i] ^ theirs[i]) >= prefix_length;
  }
  return true;
}

// IPv4 before IPv6, because MPI stacks copy only 16 bytes of an address.
int Address::rank() const { return (is_link_local() ? 2 : 0) + (family() == AF_INET6 ? 1 : 0); }

AddressText Address::text() const {
  AddressText text{"unknown"};
  if (family() == AF_INET) inet_ntop(AF_INET, &v4.sin_addr, text.data(), text.size());
  if (family() == AF_INET6) inet_ntop(AF_INET6, &v6.sin6_addr, text.data(), text.size());
  return text;
}

void AutoChoice::take(const InterfaceAddress& interface) {
  chosen = interface.name + ' ' + interface.address.text().data();
  passed_over = "none";
}

void AutoChoice::pass_over(const InterfaceAddress& interface, const char* reason) {
  passed_over = passed_over == "none" ? "" : passed_over + ", ";
  passed_over += interface.name + ' ' + interface.address.text().data() + " (" + reason + ')';
}

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    const int family = item->ifa_addr != nullptr ? item->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    found.push_back({item->ifa_name, item->ifa_flags, Address::from(*item->ifa_addr),
                     prefix_length_of(item->ifa_netmask)});
  }
  return found;
}

std::vector<InterfaceAddress> classified_addresses() {
  std::vector<InterfaceAddress> found = interface_addresses();
  const std::vector<std::string> lead_out = interfaces_with_default_route();
  const Descriptor any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
  for (InterfaceAddress& interface : found) {
    if (interface.address.is_loopback() || interface.address.is_ipv6_link_local()) continue;
    const std::string name = interface.link_name();
    if (const std::optional<Link> link = Link::find(name)) interface.in_vrf = !link->vrf.empty();
    if (std::ranges::find(lead_out, name) == lead_out.end()) interface.kind = kind_of(name, any_socket);
  }
  return found;
}

std::optional<Address> reachable_address(std::span<const InterfaceAddress> candidates, AutoChoice* choice) {
  const auto is_unusable = [](const InterfaceAddress& candidate) {
    return (candidate.flags & IFF_UP) == 0 || candidate.address.is_ipv6_link_local();
  };
  const auto demerit = [&](const InterfaceAddress& candidate) {
    const bool has_no_neighbour = candidate.prefix_length == 8 * octets(candidate.address).size();
    // Routed fabrics keep a host's address on lo, so that one is not ruled out.
    return std::tuple(is_unusable(candidate), candidate.address.is_loopback(),
                      (candidate.flags & IFF_RUNNING) == 0, candidate.address.is_link_local(), candidate.kind,
                      candidate.address.rank(), candidate.in_vrf, (candidate.flags & IFF_LOOPBACK) != 0,
                      has_no_neighbour, candidate.name.starts_with("ib"));
  };
  const auto best = std::ranges::min_element(candidates, {}, demerit);
  if (best == candidates.end() || is_unusable(*best)) return std::nullopt;
  if (choice == nullptr) return best->address;
  choice->take(*best);
  for (const InterfaceAddress& other : candidates) {
    if (&other != &*best && !other.address.is_loopback() && !other.address.is_ipv6_link_local())
      choice->pass_over(other, drawback_of(other));
  }
  return best->address;
}

std::string list_addresses(std::span<const InterfaceAddress> candidates) {
  std::string list;
  for (const InterfaceAddress& candidate : candidates) {
    const Address& address = candidate.address;
    if (address.is_loopback() || address.is_ipv6_link_local()) continue;
    list += (list.empty() ? "" : ", ") + candidate.name + ' ' + address.text().data();
  }
  return list.empty() ? "none" : list;
}

std::string advice_on_own_address(const Address& peer, const char* remedy) noexcept {
  try {
    std::vector<InterfaceAddress> others = interface_addresses();
    const auto is_peer = [&](const InterfaceAddress& own) { return own.address.same_host(peer); };
    if (std::erase_if(others, is_peer) == 0 && !peer.is_loopback()) return {};
    return std::string(peer.is_loopback() ? "; a loopback entry serves one host"
                                          : "; that address is this host's") +
           ", so if the peer is on another, " + remedy + " (other addresses here: " + list_addresses(others) +
           ')';
  } catch (const std::exception&) {
    return {};
  }
}

Address local_address(std::string_view name, AutoChoice* choice) {
  const std::string wanted(name);
  if (wanted == "auto") {
    if (const auto address = reachable_address(classified_addresses(), choice)) return *address;
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "no interface is up and has an IP address; bring one up");
  }
  const std::vector<InterfaceAddress> interfaces = interface_addresses();
  if (wanted.find('/') != std::string::npos) return address_in_subnet(wanted, interfaces);
  const auto address_of = [&](const std::string& interface) {
    return best_address(interfaces, [&](const InterfaceAddress& candidate) {
      return candidate.name == interface && !candidate.address.is_ipv6_link_local();
    });
  };
  if (const auto address = address_of(wanted)) return *address;
  if (const std::optional<Link> link = Link::find(wanted)) {
    if (const auto address = address_of(link->name)) return *address;
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "interface \"%s\" has no IP address that peers can use; bring it up and give it one",
                wanted.c_str());
  }

  const std::vector<Address> resolved = resolve(wanted);
  const auto is_resolved = [&](const InterfaceAddress& candidate) {
    return std::ranges::any_of(resolved, [&](const Address& a) { return a.same_host(candidate.address); });
  };
  if (const auto address = best_address(interfaces, is_resolved)) return *address;
  // All of 127.0.0.0/8 is local, though lo lists one address.
  if (!resolved.empty() && resolved.front().is_loopback()) return resolved.front();
  throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE),
              "this host has no interface or address \"%s\"; name one of these instead:%s", wanted.c_str(),
              names_of(interfaces).c_str());
}

}  // namespace dapl
