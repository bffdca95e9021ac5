#include "soft/cm/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "dapl/base/error.h"
#include "dapl/net/address.h"

namespace dapl::soft {
namespace {

struct SocketOwner {
  uid_t user;
  bool open;  // a socket that its process has closed shows as root's
};

std::span<const uint32_t> words_of(const Address& address) {
  if (address.family() == AF_INET6) return address.v6.sin6_addr.s6_addr32;
  return {&address.v4.sin_addr.s_addr, 1};
}

std::optional<SocketOwner> ask_sock_diag(const Address& from, const Address& to) {
  const Descriptor netlink = Descriptor::open_between_forks(
      [] { return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG); });
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{{.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
             {.sdiag_family = static_cast<uint8_t>(from.family()),
              .sdiag_protocol = IPPROTO_TCP,
              .idiag_states = UINT32_MAX,
              .id = {.idiag_sport = from.v4.sin_port,
                     .idiag_dport = to.v4.sin_port,
                     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::memcpy(question.body.id.idiag_src, words_of(from).data(), words_of(from).size_bytes());
  std::memcpy(question.body.id.idiag_dst, words_of(to).data(), words_of(to).size_bytes());
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  if (!netlink || send(netlink.get(), &question, sizeof question, 0) < 0 ||
      recv(netlink.get(), &answer, sizeof answer, 0) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return {};
  // Failing a connection, the kernel answers with a listener on that port.
  return SocketOwner{answer.body.idiag_uid,
                     answer.body.idiag_inode != 0 && answer.body.idiag_state != TCP_LISTEN};
}

std::string as_in_proc(const Address& address) {
  std::string text;
  for (const uint32_t word : words_of(address)) text += formatted("%08X", word).data();
  return text + formatted(":%04X", address.port()).data();
}

SocketOwner search_proc(const Address& from, const Address& to) {
  const char* const path =
      from.family() == AF_INET6 ? "/proc/thread-self/net/tcp6" : "/proc/thread-self/net/tcp";
  const std::unique_ptr<FILE, int (*)(FILE*)> table(std::fopen(path, "re"), std::fclose);
  if (!table) {
    const Error error = system_error(path, errno);
    throw Error(error.code(), "cannot tell which user connects: %s; \"anyuser\" in the entry serves all",
                error.what());
  }
  const std::string ends = as_in_proc(from) + ' ' + as_in_proc(to);
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), table.get()) != nullptr;) {
    const char* const found = std::strstr(line.data(), ends.c_str());
    uid_t user = 0;
    unsigned long inode = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    if (found != nullptr &&
        std::sscanf(found + ends.size(), "%*s %*s %*s %*s %u %*s %lu", &user, &inode) == 2)
      return {user, inode != 0};
  }
  return {};
}

}  // namespace

// sock_diag is a module, which some kernels and sandboxes lack. /proc takes a walk over all sockets.
std::optional<uid_t> user_of_tcp_peer(const Descriptor& socket) {
  Address own;
  Address peer;
  socklen_t own_size = sizeof own;
  socklen_t peer_size = sizeof peer;
  if (getsockname(socket.get(), &own.any, &own_size) != 0 ||
      getpeername(socket.get(), &peer.any, &peer_size) != 0)
    return {};
  const std::optional<SocketOwner> asked = ask_sock_diag(peer, own);
  const SocketOwner owner = asked ? *asked : search_proc(peer, own);
  return owner.open ? std::optional(owner.user) : std::nullopt;
}

}  // namespace dapl::soft
