// Questions to the kernel about its links, routes and neighbours.
#pragma once

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "dapl/base/descriptor.h"

namespace dapl {

using NetlinkBytes = std::span<const std::byte>;

inline Descriptor route_netlink_socket() {
  return {socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE), "netlink socket"};
}

// The value of one attribute in a list of them, which may itself be a list. Empty if there is none.
inline NetlinkBytes find_attribute(NetlinkBytes list, uint16_t type) {
  for (rtattr attribute{}; list.size() >= sizeof attribute;) {
    std::memcpy(&attribute, list.data(), sizeof attribute);
    if (attribute.rta_len < sizeof attribute || attribute.rta_len > list.size()) break;
    if ((attribute.rta_type & NLA_TYPE_MASK) == type)
      return list.first(attribute.rta_len).subspan(sizeof attribute);
    list = list.subspan(std::min<size_t>(RTA_ALIGN(attribute.rta_len), list.size()));
  }
  return {};
}

// One rtnetlink request, whose answer then takes its place.
template <class Body, size_t kAttributeRoom = 512>
class NetlinkQuery {
 public:
  NetlinkQuery(uint16_t type, const Body& body)
      : frame_{{.nlmsg_len = kAttributesStart, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST}, body, {}} {}

  void add(uint16_t type, NetlinkBytes value) {
    const rtattr attribute{static_cast<uint16_t>(RTA_LENGTH(value.size())), type};
    std::byte* end = &frame_.attributes[attributes().size()];
    std::memcpy(end, &attribute, sizeof attribute);
    std::memcpy(end + sizeof attribute, value.data(), value.size());
    frame_.header.nlmsg_len += RTA_SPACE(value.size());
  }

  // Returns 0 or an errno. The kernel answers during the send, so this never waits. `sequence` tells this
  // answer from one that an earlier request on the socket failed to read.
  int ask(const Descriptor& netlink, uint32_t sequence = 0) {
    frame_.header.nlmsg_seq = sequence;
    if (send(netlink.get(), &frame_, frame_.header.nlmsg_len, 0) < 0) return errno;
    ssize_t size = 0;
    do {
      size = recv(netlink.get(), &frame_, sizeof frame_, 0);
      if (size < 0) return errno;
    } while (frame_.header.nlmsg_seq != sequence);
    if (frame_.header.nlmsg_len > static_cast<size_t>(size)) return EMSGSIZE;
    if (frame_.header.nlmsg_type != NLMSG_ERROR) return 0;
    int negated = 0;
    std::memcpy(&negated, &frame_.body, sizeof negated);
    return -negated;
  }

  const Body& body() const { return frame_.body; }
  NetlinkBytes attributes() const {
    return {frame_.attributes.data(), frame_.header.nlmsg_len - kAttributesStart};
  }

  // Leaves `value` alone if the answer has no such attribute.
  template <class Value>
  void read(uint16_t type, Value& value) const {
    const NetlinkBytes found = find_attribute(attributes(), type);
    if (found.size() == sizeof value) std::memcpy(&value, found.data(), sizeof value);
  }

 private:
  static constexpr uint32_t kAttributesStart = NLMSG_SPACE(sizeof(Body));
  static_assert(kAttributesStart == sizeof(nlmsghdr) + sizeof(Body));

  struct {
    nlmsghdr header;
    Body body;
    std::array<std::byte, kAttributeRoom> attributes;
  } frame_;
};

}  // namespace dapl
