#include "openib/cm/bound_address.h"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <tuple>

#include "dapl/base/error.h"
#include "dapl/base/log.h"
#include "dapl/net/interface.h"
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

// In units of 100 Mbit/s; 0 unless the port is active, and 1 if its speed is unknown.
unsigned link_rate(const ibv_port_attr& port) {
  // Both fields have one bit set. The speeds are SDR to NDR, and the kernel gives faster ones as NDR.
  constexpr std::array<unsigned, 8> kLaneRates{25, 50, 100, 100, 140, 250, 500, 1000};
  constexpr std::array<unsigned, 9> kLanes{1, 4, 8, 12, 2, 1, 1, 1, 1};
  if (port.state != IBV_PORT_ACTIVE) return 0;
  if (port.active_speed == 0) return 1;
  return kLaneRates[std::countr_zero(port.active_speed)] * kLanes[std::countr_zero(port.active_width)];
}

ibv_port_attr query_port(ibv_context* context, uint8_t number) {
  ibv_port_attr port{};
  verbs::check(ibv_query_port(context, number, &port), "ibv_query_port");
  return port;
}

struct Candidate {
  InterfaceAddress interface;
  BoundAddress bound;
  unsigned rate;
  bool ethernet;

  // The names come last, so that hosts agree whatever order their drivers were loaded in.
  auto demerit() const {
    return std::tuple(~rate, bound.address.rank(), ethernet,
                      std::string_view(ibv_get_device_name(bound.id->verbs->device)), bound.id->port_num,
                      std::string_view(interface.name));
  }
};

// A job would crawl along the slower network without a word. A failure lets its search reach socket CM.
void require_no_faster_port(const Candidate& best) {
  int count = 0;
  const std::unique_ptr<ibv_context*, void (*)(ibv_context**)> devices(rdma_get_devices(&count),
                                                                       rdma_free_devices);
  if (!devices) throw system_error("rdma_get_devices", errno);
  for (ibv_context* context : std::span(devices.get(), count)) {
    ibv_device_attr device{};
    if (context == nullptr) continue;  // one that this process may not open
    verbs::check(ibv_query_device(context, &device), "ibv_query_device");
    for (unsigned number = 1; number <= device.phys_port_cnt; ++number) {
      const unsigned rate = link_rate(query_port(context, number));
      if (rate <= best.rate) continue;
      throw Error(
          failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
          "the fastest RDMA port, %u of %s (%g Gbit/s), has no IP address that peers can use; give it one, "
          "use socket CM, or name %s (%g Gbit/s) in dat.conf",
          number, ibv_get_device_name(context->device), rate / 10.0, best.interface.name.c_str(),
          best.rate / 10.0);
    }
  }
}

BoundAddress bind_to_fastest_port(EventChannel& channel) {
  std::vector<Candidate> candidates;
  for (const InterfaceAddress& interface : interface_addresses()) {
    const Address& address = interface.address;
    if (address.is_loopback() || address.is_ipv6_link_local() || (interface.flags & IFF_RUNNING) == 0)
      continue;
    std::optional<BoundAddress> bound = try_bind(channel, address);
    if (!bound) continue;
    const ibv_port_attr port = query_port(bound->id->verbs, bound->id->port_num);
    if (link_rate(port) == 0) continue;
    candidates.push_back(
        {interface, std::move(*bound), link_rate(port), port.link_layer == IBV_LINK_LAYER_ETHERNET});
  }
  if (candidates.empty()) {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                "no RDMA port is active and has an IP address; bring up an interface of one of these:%s",
                verbs::device_names().c_str());
  }
  Candidate& best = *std::ranges::min_element(candidates, {}, &Candidate::demerit);
  require_no_faster_port(best);

  AutoChoice& choice = best.bound.auto_choice;
  choice.take(best.interface);
  for (const Candidate& other : candidates) {
    if (&other != &best) choice.pass_over(other.interface, other.rate < best.rate ? "slower" : "no faster");
  }
  log(Log::Adapter, "auto takes %s, at %g Gbit/s; passed over: %s", choice.chosen.c_str(), best.rate / 10.0,
      choice.passed_over.c_str());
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
  Interface(address, Interface::Route::Any).require_up();
  if (std::optional<BoundAddress> bound = try_bind(channel, address)) return std::move(*bound);
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
              "%s is not on an RDMA interface; use ofa-v2-auto, or name an interface of one of these:%s",
              address.text().data(), verbs::device_names().c_str());
}

}  // namespace dapl::cm
