#include "openib/cm/home.h"

#include <net/if.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "dapl/base/error.h"
#include "openib/verbs/port.h"

namespace dapl::cm {
namespace {

// Nothing if no RDMA device serves the address. A loopback address binds, but to no device.
std::optional<Home> try_home(Channel& channel, Address address) {
  OwnedId id = channel.create_id(nullptr, RDMA_PS_UDP);
  if (rdma_bind_addr(id.get(), &address.any) != 0) {
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) throw system_error("rdma_bind_addr", errno);
    return std::nullopt;
  }
  if (id->verbs == nullptr) return std::nullopt;
  return Home{address, std::move(id)};
}

bool is_active(const Home& home) {
  ibv_port_attr attributes{};
  verbs::check(ibv_query_port(home.id->verbs, home.id->port_num, &attributes), "ibv_query_port");
  return attributes.state == IBV_PORT_ACTIVE;
}

// IPv4 first, because MPI stacks copy only 16 bytes of an address; then by the names of the ports.
auto rank(const Home& home) {
  const bool is_ipv6 = home.address.family() == AF_INET6;
  return std::tuple(is_ipv6, is_ipv6 && IN6_IS_ADDR_LINKLOCAL(&home.address.v6.sin6_addr),
                    std::string_view(ibv_get_device_name(home.id->verbs->device)), home.id->port_num);
}

}  // namespace

Home home_at(Channel& channel, const Address& address) {
  if (std::optional<Home> home = try_home(channel, address)) return std::move(*home);

  // A RoCE port loses its addresses while its interface is down.
  for (const InterfaceAddress& interface : interface_addresses()) {
    if (interface.address.same_host(address) && (interface.flags & IFF_RUNNING) == 0) {
      throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                  "interface \"%s\" is down; bring it up and check the cable", interface.name.c_str());
    }
  }
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
              "%s is not on an RDMA interface; use ofa-v2-auto, or name an interface of one of these:%s",
              address.text().data(), verbs::device_names().c_str());
}

Home first_active_home(Channel& channel) {
  std::optional<Home> best;
  for (const InterfaceAddress& interface : interface_addresses()) {
    if (interface.address.is_loopback() || (interface.flags & IFF_RUNNING) == 0) continue;
    std::optional<Home> home = try_home(channel, interface.address);
    if (home && is_active(*home) && (!best || rank(*home) < rank(*best))) best = std::move(home);
  }
  if (best) return std::move(*best);
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
              "no RDMA port is active and has an IP address; bring up an interface of one of these:%s",
              verbs::device_names().c_str());
}

}  // namespace dapl::cm
