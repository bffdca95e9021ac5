#include "openib/cm/bound_address.h"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <tuple>

#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "openib/verbs/port.h"

namespace dapl::cm {
namespace {

// Nothing if no RDMA device serves the address. A loopback address binds, but to no device.
std::optional<BoundAddress> try_bind(EventChannel& channel, Address address) {
  OwnedId id = channel.create_id(nullptr, RDMA_PS_UDP);
  if (rdma_bind_addr(id.get(), &address.any) != 0) {
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) throw system_error("rdma_bind_addr", errno);
    return std::nullopt;
  }
  if (id->verbs == nullptr) return std::nullopt;
  return BoundAddress{address, std::move(id)};
}

// The addresses of this host that an RDMA device serves.
std::vector<InterfaceAddress> rdma_addresses(EventChannel& channel) {
  std::vector<InterfaceAddress> found = interface_addresses();
  std::erase_if(found,
                [&](const InterfaceAddress& interface) { return !try_bind(channel, interface.address); });
  return found;
}

// In units of 100 Mbit/s; 0 unless the port is active.
unsigned link_rate(const ibv_port_attr& port) {
  // Both fields have one bit set. The speeds are SDR to NDR, and no bit stands for the yet faster XDR.
  constexpr std::array<unsigned, 9> kLaneRates{25, 50, 100, 100, 140, 250, 500, 1000, 2000};
  constexpr std::array<unsigned, 9> kLanes{1, 4, 8, 12, 2, 1, 1, 1, 1};
  if (port.state != IBV_PORT_ACTIVE) return 0;
  return kLaneRates[std::countr_zero(port.active_speed)] * kLanes[std::countr_zero(port.active_width)];
}

struct Candidate {
  InterfaceAddress interface;
  BoundAddress bound;
  unsigned rate;
  bool ethernet;

  // The names come last, so that hosts agree whatever order their drivers were loaded in.
  auto demerit() const {
    return std::tuple(bound.address.is_link_local(), ~rate, bound.address.rank(), ethernet,
                      std::string_view(ibv_get_device_name(bound.id->verbs->device)), bound.id->port_num,
                      std::string_view(interface.name));
  }
};

BoundAddress bind_to_fastest_port(EventChannel& channel) {
  std::vector<Candidate> candidates;
  std::vector<InterfaceAddress> usable;
  for (const InterfaceAddress& interface : interface_addresses()) {
    if (interface.address.is_loopback() || (interface.flags & IFF_RUNNING) == 0) continue;
    std::optional<BoundAddress> bound = try_bind(channel, interface.address);
    if (!bound) continue;
    ibv_port_attr port{};
    verbs::check(ibv_query_port(bound->id->verbs, bound->id->port_num, &port), "ibv_query_port");
    if (link_rate(port) == 0) continue;
    candidates.push_back(
        {interface, std::move(*bound), link_rate(port), port.link_layer == IBV_LINK_LAYER_ETHERNET});
    usable.push_back(interface);
  }
  if (candidates.empty()) {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "no RDMA port is active and has an IP address; bring up an interface of one of these:%s",
                verbs::device_names().c_str());
  }
  Candidate& best = *std::ranges::min_element(candidates, {}, &Candidate::demerit);
  log(Log::Adapter, "auto takes %s, at %u Gbit/s, from these RDMA interfaces: %s",
      best.interface.name.c_str(), best.rate / 10, list_addresses(usable).c_str());
  return std::move(best.bound);
}

}  // namespace

BoundAddress bind_to(EventChannel& channel, const std::string& name) {
  if (name == "auto") return bind_to_fastest_port(channel);
  Address address;
  try {
    address = local_address(name);
  } catch (const Error& error) {
    if (DAT_GET_TYPE(error.code()) != DAT_PROVIDER_NOT_FOUND) throw;
    throw Error(
        error.code(),
        "this host has no interface or address \"%s\"; use ofa-v2-auto, or name one of these in dat.conf: %s",
        name.c_str(), list_addresses(rdma_addresses(channel)).c_str());
  }
  if (std::optional<BoundAddress> bound = try_bind(channel, address)) return std::move(*bound);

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

}  // namespace dapl::cm
