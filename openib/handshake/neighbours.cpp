#include "openib/handshake/neighbours.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <cerrno>
#include <exception>
#include <span>

#include "dapl/net/netlink.h"
#include "dapl/net/socket.h"

namespace dapl::handshake {
namespace {

constexpr uint16_t kDiscardPort = 9;
constexpr int kIpv6UnicastInterface = 76;  // IPV6_UNICAST_IF, which glibc 2.17 does not name
constexpr unsigned kUsableStates =
    NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_PROBE | NUD_STALE | NUD_DELAY;

std::span<const std::byte> bytes_of(const Address& ip) {
  if (ip.family() == AF_INET) return std::as_bytes(std::span(&ip.v4.sin_addr, 1));
  return std::as_bytes(std::span(&ip.v6.sin6_addr, 1));
}

struct Hop {
  Address ip;
  uint32_t interface;
  bool local = false;
};

// Asks as the kernel's RDMA core will: from the source GID's address, out of its interface.
int find_next_hop(const Descriptor& netlink, uint32_t number, const Address& source, Hop& hop) {
  const auto bits = static_cast<uint8_t>(8 * bytes_of(source).size());
  NetlinkQuery<rtmsg> route(RTM_GETROUTE, {static_cast<uint8_t>(source.family()), bits, bits});
  route.add(RTA_DST, bytes_of(hop.ip));
  route.add(RTA_SRC, bytes_of(source));
  route.add(RTA_OIF, std::as_bytes(std::span(&hop.interface, 1)));
  if (const int error = route.ask(netlink, number)) return error;
  hop.local = route.body().rtm_type == RTN_LOCAL;
  if (!hop.local && route.body().rtm_type != RTN_UNICAST) return ENETUNREACH;
  route.read(RTA_OIF, hop.interface);
  if (source.family() == AF_INET) {
    route.read(RTA_GATEWAY, hop.ip.v4.sin_addr);
  } else {
    route.read(RTA_GATEWAY, hop.ip.v6.sin6_addr);
  }
  return 0;
}

// An empty datagram is the one way to start address resolution that needs no privilege.
void prompt(const Hop& hop) noexcept {
  try {
    Address target = hop.ip.with_port(kDiscardPort);
    const Descriptor probe(socket(target.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
    const auto interface = static_cast<int>(htonl(hop.interface));
    if (target.family() == AF_INET) {
      set_socket_option(probe, IPPROTO_IP, IP_UNICAST_IF, interface);
    } else {
      set_socket_option(probe, IPPROTO_IPV6, kIpv6UnicastInterface, interface);
      target.v6.sin6_scope_id = hop.interface;
    }
    sendto(probe.get(), "", 0, 0, &target.any, target.length());
  } catch (const std::exception&) {
    // The next look prompts again.
  }
}

}  // namespace

Neighbours::Neighbours() : netlink_(route_netlink_socket()) {}

Reach Neighbours::reach(const LocalGid& source, const GidBytes& destination) const noexcept {
  // Such a GID spells out its MAC address.
  if (source.gid.type == GidType::RoceV1 && Gid{destination}.is_link_local()) return Reach::Ready;

  const Address from = ip_of(source.gid.bytes);
  Hop hop{ip_of(destination), source.interface};
  if (hop.ip.family() != from.family()) return Reach::NoRoute;
  if (const int error = find_next_hop(netlink_, ++questions_, from, hop)) {
    return error == ENOBUFS || error == ENOMEM ? Reach::Pending : Reach::NoRoute;
  }
  if (hop.local) return Reach::Ready;

  NetlinkQuery<ndmsg> neighbour(RTM_GETNEIGH, {.ndm_family = static_cast<uint8_t>(from.family()),
                                               .ndm_ifindex = static_cast<int>(hop.interface)});
  neighbour.add(NDA_DST, bytes_of(hop.ip));
  const int error = neighbour.ask(netlink_, ++questions_);
  // Linux before 5.0 cannot be asked about one neighbour, so there the verbs call has to wait.
  if (error == EOPNOTSUPP) return Reach::Ready;
  const unsigned state = error == 0 ? neighbour.body().ndm_state : NUD_NONE;
  if ((state & kUsableStates) != 0) return Reach::Ready;
  if (state != NUD_INCOMPLETE) prompt(hop);
  return Reach::Pending;
}

}  // namespace dapl::handshake
