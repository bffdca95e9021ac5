#include "openib/handshake/neighbours.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <cerrno>
#include <cstring>
#include <exception>
#include <span>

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

// One rtnetlink request, whose answer then takes its place.
template <class Body>
class Query {
 public:
  Query(uint16_t type, const Body& body)
      : frame_{{.nlmsg_len = kAttributesStart, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST}, body, {}} {}

  void add(uint16_t type, std::span<const std::byte> value) {
    const rtattr attribute{static_cast<uint16_t>(RTA_LENGTH(value.size())), type};
    std::byte* end = &frame_.attributes[attributes_size()];
    std::memcpy(end, &attribute, sizeof attribute);
    std::memcpy(end + sizeof attribute, value.data(), value.size());
    frame_.header.nlmsg_len += RTA_SPACE(value.size());
  }

  // Returns 0 or an errno. The kernel answers during the send, so this never waits. An answer that an earlier
  // question failed to read is told by its number.
  int ask(const Descriptor& netlink, uint32_t number) {
    frame_.header.nlmsg_seq = number;
    if (send(netlink.get(), &frame_, frame_.header.nlmsg_len, 0) < 0) return errno;
    ssize_t size = 0;
    do {
      size = recv(netlink.get(), &frame_, sizeof frame_, 0);
      if (size < 0) return errno;
    } while (frame_.header.nlmsg_seq != number);
    if (frame_.header.nlmsg_len > static_cast<size_t>(size)) return EMSGSIZE;
    if (frame_.header.nlmsg_type != NLMSG_ERROR) return 0;
    int negated = 0;
    std::memcpy(&negated, &frame_.body, sizeof negated);
    return -negated;
  }

  const Body& body() const { return frame_.body; }

  // Leaves `value` alone if the answer has no such attribute.
  void read(uint16_t type, void* value, size_t size) const {
    rtattr attribute{};
    for (size_t at = 0; at + sizeof attribute <= attributes_size(); at += RTA_ALIGN(attribute.rta_len)) {
      std::memcpy(&attribute, &frame_.attributes[at], sizeof attribute);
      if (attribute.rta_len < sizeof attribute) return;
      if (attribute.rta_type == type && attribute.rta_len == RTA_LENGTH(size)) {
        std::memcpy(value, &frame_.attributes[at + sizeof attribute], size);
      }
    }
  }

 private:
  static constexpr uint32_t kAttributesStart = NLMSG_SPACE(sizeof(Body));
  static_assert(kAttributesStart == sizeof(nlmsghdr) + sizeof(Body));

  size_t attributes_size() const { return frame_.header.nlmsg_len - kAttributesStart; }

  struct {
    nlmsghdr header;
    Body body;
    std::array<std::byte, 512> attributes;
  } frame_;
};

struct Hop {
  Address ip;
  uint32_t interface;
  bool local = false;
};

// Asks as the kernel's RDMA core will: from the source GID's address, out of its interface.
int find_next_hop(const Descriptor& netlink, uint32_t number, const Address& source, Hop& hop) {
  const size_t size = bytes_of(source).size();
  const auto bits = static_cast<uint8_t>(8 * size);
  Query<rtmsg> route(RTM_GETROUTE, {static_cast<uint8_t>(source.family()), bits, bits});
  route.add(RTA_DST, bytes_of(hop.ip));
  route.add(RTA_SRC, bytes_of(source));
  route.add(RTA_OIF, std::as_bytes(std::span(&hop.interface, 1)));
  if (const int error = route.ask(netlink, number)) return error;
  hop.local = route.body().rtm_type == RTN_LOCAL;
  if (!hop.local && route.body().rtm_type != RTN_UNICAST) return ENETUNREACH;
  route.read(RTA_OIF, &hop.interface, sizeof hop.interface);
  if (source.family() == AF_INET) {
    route.read(RTA_GATEWAY, &hop.ip.v4.sin_addr, size);
  } else {
    route.read(RTA_GATEWAY, &hop.ip.v6.sin6_addr, size);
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

Neighbours::Neighbours()
    : netlink_(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE), "netlink socket") {
}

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

  Query<ndmsg> neighbour(RTM_GETNEIGH, {.ndm_family = static_cast<uint8_t>(from.family()),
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
