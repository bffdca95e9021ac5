#include "dapl/net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <optional>

#include "dapl/base/error.h"

namespace dapl {
namespace {

// IPv4 first, because MPI stacks copy only 16 bytes; link-local IPv6 last, because it is not routed.
int preference(const Address& address) {
  if (address.family() == AF_INET) return 0;
  return IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr) ? 2 : 1;
}

template <class Predicate>
std::optional<Address> best_address(const std::vector<InterfaceAddress>& interfaces, Predicate matches) {
  std::optional<Address> best;
  for (const InterfaceAddress& candidate : interfaces) {
    if (matches(candidate) && (!best || preference(candidate.address) < preference(*best))) {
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

std::string names_of(const std::vector<InterfaceAddress>& interfaces) {
  std::string names;
  for (const InterfaceAddress& interface : interfaces) {
    const std::string word = ' ' + interface.name;
    if ((names + ' ').find(word + ' ') == std::string::npos) names += word;
  }
  return names.empty() ? " none" : names;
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

AddressText Address::text() const {
  AddressText text{"unknown"};
  if (family() == AF_INET) inet_ntop(AF_INET, &v4.sin_addr, text.data(), text.size());
  if (family() == AF_INET6) inet_ntop(AF_INET6, &v6.sin6_addr, text.data(), text.size());
  return text;
}

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    const int family = item->ifa_addr != nullptr ? item->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    found.push_back({item->ifa_name, item->ifa_flags, Address::from(*item->ifa_addr)});
  }
  return found;
}

Address local_address(std::string_view name) {
  const std::string wanted(name);
  const std::vector<InterfaceAddress> interfaces = interface_addresses();
  const auto is_named = [&](const InterfaceAddress& candidate) { return candidate.name == wanted; };
  if (const auto address = best_address(interfaces, is_named)) return *address;
  if (if_nametoindex(wanted.c_str()) != 0) {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "interface \"%s\" has no IP address; bring it up and give it one", wanted.c_str());
  }

  const std::vector<Address> resolved = resolve(wanted);
  const auto is_resolved = [&](const InterfaceAddress& candidate) {
    return std::ranges::any_of(resolved, [&](const Address& a) { return a.same_host(candidate.address); });
  };
  if (const auto address = best_address(interfaces, is_resolved)) return *address;
  // All of 127.0.0.0/8 is local, though lo lists one address.
  if (!resolved.empty() && resolved.front().is_loopback()) return resolved.front();
  throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE),
              "this host has no interface or address \"%s\"; name one of these in dat.conf:%s",
              wanted.c_str(), names_of(interfaces).c_str());
}

}  // namespace dapl
