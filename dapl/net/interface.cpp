#include "dapl/net/interface.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "dapl/base/error.h"
#include "dapl/net/link.h"
#include "dapl/net/socket.h"

namespace dapl {
namespace {

constexpr int kBindAddressNoPort = 24;  // IP_BIND_ADDRESS_NO_PORT, which glibc 2.17 does not name

// False if this process may not.
bool bind_to_device(const Descriptor& socket, const std::string& name) {
  const int result = setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, name.c_str(), name.size());
  return !(result != 0 && errno == EPERM) && checked(result, "binding a socket to its interface") == 0;
}

void bind_to_vrf(const Descriptor& socket, const std::string& vrf) {
  if (vrf.empty() || bind_to_device(socket, vrf)) return;
  throw Error(
      failure(DAT_PRIVILEGES_VIOLATION),
      "the adapter's address is in the VRF %s, which this kernel lets only root use; choose an interface "
      "outside it",
      vrf.c_str());
}

}  // namespace

Interface::Interface(const Address& address, Route route) : address_(address) {
  if (address.is_loopback()) return;
  const std::vector<InterfaceAddress> all = interface_addresses();
  const auto own =
      std::ranges::find_if(all, [&](const InterfaceAddress& one) { return one.address.same_host(address); });
  if (own == all.end()) throw system_error("finding the adapter's interface", EADDRNOTAVAIL);
  name_ = own->link_name();
  prefix_length_ = own->prefix_length;
  if (const std::optional<Link> link = Link::find(name_)) vrf_ = link->vrf;
  if (route == Route::Any || !vrf_.empty()) return;

  bool shared = false;
  for (const InterfaceAddress& other : all) {
    if (!other.address.in_subnet(address, prefix_length_)) continue;
    same_subnet_.push_back(other.address);
    shared = shared || other.link_name() != name_;
  }
  if (!shared) same_subnet_.clear();
}

Interface::State Interface::state() const noexcept {
  try {
    const Descriptor any_socket(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
    ifreq request{};
    name_.copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(any_socket.get(), SIOCGIFFLAGS, &request) != 0)
      return errno == ENODEV ? State::Down : State::Up;
    if ((request.ifr_flags & IFF_UP) == 0) return State::Down;
    return (request.ifr_flags & IFF_RUNNING) != 0 ? State::Up : State::NoCarrier;
  } catch (const std::exception&) {
    return State::Up;  // Nothing is known against it.
  }
}

void Interface::require_up() const {
  const State now = state();
  if (now == State::Up) return;
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE), "interface \"%s\" %s",
              name_.c_str(),
              now == State::Down ? "is down; bring it up" : "has no carrier; check the cable and the switch");
}

std::vector<Descriptor> Interface::listen(uint16_t port) const {
  const Address local = address_.with_port(port);
  std::vector<Descriptor> sockets;
  Descriptor general = tcp_socket(local.family());
  bind_to_vrf(general, vrf_);
  if (!start_listening(general, local)) return sockets;
  sockets.push_back(std::move(general));
  if (!shares_subnet()) return sockets;

  // The kernel prefers this second socket for what arrives on the interface, and answers through it. The
  // first still takes peers that come another way. It shares the port only now, so that it had to find it
  // free.
  Descriptor bound = tcp_socket(local.family());
  if (!bind_to_device(bound, name_)) return sockets;
  set_socket_option(sockets.front(), SOL_SOCKET, SO_REUSEPORT, 1);
  set_socket_option(bound, SOL_SOCKET, SO_REUSEPORT, 1);
  if (!start_listening(bound, local)) return {};
  sockets.push_back(std::move(bound));
  return sockets;
}

Descriptor Interface::socket_for(const Address& peer) const {
  Descriptor made = tcp_socket(peer.family());
  if (!peer.is_loopback()) bind_to_vrf(made, vrf_);
  const auto is_peer = [&](const Address& own) { return own.same_host(peer); };
  if (!shares_subnet() || !peer.in_subnet(address_, prefix_length_) ||
      std::ranges::any_of(same_subnet_, is_peer))
    return made;
  // Sites that may not bind to a device route by the source address instead.
  bind_to_device(made, name_);
  set_socket_option(made, IPPROTO_IP, kBindAddressNoPort, 1);
  const Address source = address_.with_port(0);
  checked(bind(made.get(), &source.any, source.length()), "bind");
  return made;
}

}  // namespace dapl
