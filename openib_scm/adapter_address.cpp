#include "openib_scm/adapter_address.h"

#include <net/if.h>

#include <tuple>

#include "dapl/base/error.h"
#include "dapl/base/settings.h"

namespace dapl::scm {
namespace {

constexpr DAT_RETURN kNoAddress = failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

auto demerit(const InterfaceAddress& interface) {
  return std::tuple((interface.flags & IFF_LOOPBACK) != 0 || interface.address.is_loopback(),
                    (interface.flags & IFF_RUNNING) == 0, interface.name.find("ib") != std::string::npos);
}

}  // namespace

Address best_address(std::span<const InterfaceAddress> interfaces) {
  const InterfaceAddress* best = nullptr;
  for (const InterfaceAddress& interface : interfaces) {
    if (interface.address.family() != AF_INET || (interface.flags & IFF_UP) == 0) continue;
    if (best == nullptr || demerit(interface) < demerit(*best)) best = &interface;
  }
  if (best == nullptr) {
    throw Error(kNoAddress,
                "socket CM needs an IPv4 address and no interface has one; add one, or use UD CM");
  }
  return best->address;
}

Address adapter_address() {
  const std::string_view name = text_setting("DAPL_SCM_NETDEV");
  if (name.empty()) return best_address(interface_addresses());
  Address address;
  try {
    address = local_address(name);
  } catch (const Error& error) {
    throw Error(
        error.code(),
        "DAPL_SCM_NETDEV=%s is not an interface of this host that has an address; unset or correct it",
        name.data());
  }
  if (address.family() != AF_INET) {
    throw Error(kNoAddress, "DAPL_SCM_NETDEV=%s has no IPv4 address, which socket CM needs; give it one",
                name.data());
  }
  return address;
}

}  // namespace dapl::scm
