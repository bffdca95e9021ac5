#include "dapl/net/network_fault.h"

#include <linux/errqueue.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <cerrno>
#include <cstring>

#include "dapl/base/cancellation.h"

namespace dapl {
namespace {

// What the ICMP message behind a failed connect says. Linux keeps that message since 5.8.
enum class Icmp { None, Filtered, NoRoute, NoHost };

Icmp meaning_of(const sock_extended_err& error) {
  if (error.ee_origin == SO_EE_ORIGIN_ICMP6 && error.ee_type == ICMP6_DST_UNREACH) {
    if (error.ee_code == ICMP6_DST_UNREACH_NOROUTE || error.ee_code == ICMP6_DST_UNREACH_BEYONDSCOPE)
      return Icmp::NoRoute;
    return error.ee_code == ICMP6_DST_UNREACH_ADDR ? Icmp::NoHost : Icmp::Filtered;
  }
  if (error.ee_origin != SO_EE_ORIGIN_ICMP || error.ee_type != ICMP_DEST_UNREACH) return Icmp::None;
  switch (error.ee_code) {
    case ICMP_NET_UNREACH: return Icmp::NoRoute;
    case ICMP_HOST_UNREACH: return Icmp::NoHost;
    case ICMP_PORT_UNREACH:  // TCP itself refuses with a reset
    case ICMP_NET_ANO:
    case ICMP_HOST_ANO:
    case ICMP_PKT_FILTERED: return Icmp::Filtered;
    default: return Icmp::None;
  }
}

Icmp icmp_of(int socket) {
  const NoCancellation no_cancellation;
  alignas(cmsghdr) std::array<char, 256> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  if (socket < 0 || recvmsg(socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) return Icmp::None;
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_type != (item->cmsg_level == SOL_IP ? IP_RECVERR : IPV6_RECVERR)) continue;
    sock_extended_err error{};
    std::memcpy(&error, CMSG_DATA(item), sizeof error);
    return meaning_of(error);
  }
  return Icmp::None;
}

bool is_shortage(int error) {
  return error == ENOMEM || error == ENOBUFS || error == EMFILE || error == ENFILE;
}

ErrorText why_unreachable(int error, Icmp icmp, const Address& local, const Address& peer,
                          const char* remedy) {
  const ErrorText target =
      peer.port() != 0 ? formatted("TCP port %u", peer.port()) : formatted("the connect");
  const AddressText from = local.text();
  if (icmp == Icmp::Filtered)
    return formatted("a firewall refuses %s; have it opened between the job's hosts", target.data());
  if (icmp == Icmp::NoRoute) return formatted("a router has no route there from %s; %s", from.data(), remedy);
  if (icmp == Icmp::NoHost)
    return formatted(
        "no host answers at that address; the peer's host or its link is down, or the address is wrong");
  if (error == EAFNOSUPPORT)
    return formatted("that address and %s are of different IP versions; %s", from.data(), remedy);
  if (error == EINVAL && local.is_loopback())
    return formatted("the loopback address %s reaches no other host; %s", from.data(), remedy);
  switch (error) {
    case EINVAL:  // a blackhole route
    case ENETUNREACH:
      return formatted("this host has no route there from %s; add one, or %s", from.data(), remedy);
    case EACCES:
    case EPERM:
      return formatted("%s is forbidden by a firewall, a route or a security policy (%s)", target.data(),
                       error_text(error));
    case EHOSTUNREACH:
      return formatted(
          "%s cannot be reached; the peer's host or its link is down, there is no route, or a firewall "
          "refuses it",
          target.data());
    case ETIMEDOUT:
      return formatted("%s gets no answer; the peer's host or the network is down, or a firewall drops it",
                       target.data());
    default: return formatted("%s failed: %s", target.data(), error_text(error));
  }
}

}  // namespace

ErrorText link_fault(const Address& local) noexcept try {
  const Address wildcard{.v6 = {.sin6_family = local.any.sa_family}};
  if ((local.family() != AF_INET && local.family() != AF_INET6) || local.same_host(wildcard)) return {};
  const NoCancellation no_cancellation;
  ErrorText fault{};
  // All of 127.0.0.0/8 is local, though lo lists one address.
  if (!local.is_loopback())
    fault =
        formatted("this host has lost its address %s; bring that interface up again", local.text().data());
  for (const InterfaceAddress& interface : interface_addresses()) {
    if (!interface.address.same_host(local)) continue;
    if ((interface.flags & IFF_UP) == 0) {
      fault = formatted("%s on this host is down; bring it up", interface.name.c_str());
    } else if ((interface.flags & IFF_RUNNING) == 0) {
      fault = formatted("%s on this host is down (no carrier); check its cable and switch port",
                        interface.name.c_str());
    } else {
      return {};
    }
  }
  return fault;
} catch (const std::exception&) {
  return {};
}

ConnectFault connect_fault(int error, const Address& local, const Address& peer, int socket,
                           const char* remedy) noexcept {
  using Kind = ConnectFault::Kind;
  if (is_shortage(error)) return {Kind::Local, formatted("%s", system_error("connect", error).what())};
  const Icmp icmp = icmp_of(socket);
  if (icmp == Icmp::None && (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE))
    return {Kind::Refused, formatted("nobody listens on that address and qualifier")};
  if (icmp != Icmp::Filtered) {
    if (const ErrorText link = link_fault(local); link[0] != '\0') return {Kind::Unreachable, link};
  }
  if (error == EADDRNOTAVAIL || error == EADDRINUSE)
    return {Kind::Local,
            formatted("this host has no free port; an administrator can widen net.ipv4.ip_local_port_range")};
  return {Kind::Unreachable, why_unreachable(error, icmp, local, peer, remedy)};
}

ErrorText connection_fault(int error, const Address& local, std::chrono::seconds silence) noexcept {
  if (is_shortage(error)) return formatted("%s", system_error("the connection", error).what());
  if (error == EFAULT) return formatted("a buffer is not mapped; keep it until its operation has completed");
  if (error == 0 || error == ECONNRESET || error == EPIPE)
    return formatted("the peer closed the connection or exited");
  if (const ErrorText link = link_fault(local); link[0] != '\0') return link;
  // When TCP gives up, it reports the last ICMP error in place of the timeout.
  if (error != ETIMEDOUT && error != EHOSTUNREACH && error != ENETUNREACH && error != EACCES)
    return formatted("the connection failed: %s", error_text(error));
  const ErrorText time =
      silence.count() != 0 ? formatted(" for %d s", static_cast<int>(silence.count())) : ErrorText{};
  return formatted("the peer has been silent%s; %s", time.data(),
                   error == ENETUNREACH ? "there is no route to it any more"
                                        : "its host or the network is down, or a firewall is in the way");
}

}  // namespace dapl
