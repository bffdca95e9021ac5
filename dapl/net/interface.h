// The network interface that has an adapter's address, and TCP sockets whose traffic passes through it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dapl/base/descriptor.h"
#include "dapl/net/address.h"

namespace dapl {

// Constant once made, so safe on any thread.
//
// The kernel routes by the destination alone. So a socket is bound to a device in the two cases where that
// would go wrong: the interface is in a VRF, or another interface is on the same subnet. Before Linux 5.7
// that takes CAP_NET_RAW.
class Interface {
 public:
  enum class State { Up, NoCarrier, Down };

  // Whether it matters which of the interfaces on a subnet the traffic takes.
  enum class Route { ThisInterface, Any };

  // `address` is one of this host's.
  explicit Interface(const Address& address, Route route = Route::ThisInterface);

  const Address& address() const { return address_; }
  const std::string& name() const { return name_; }

  // Asks the kernel each time. An interface that has gone is Down.
  State state() const noexcept;
  // Throws an Error that names the interface and what is wrong with it.
  void require_up() const;

  // The sockets that together listen on a port of the address; none if the port is taken or reserved.
  std::vector<Descriptor> listen(uint16_t port) const;
  // As tcp_socket(), for a connect to `peer`.
  Descriptor socket_for(const Address& peer) const;

 private:
  bool shares_subnet() const { return !same_subnet_.empty(); }

  Address address_;
  unsigned prefix_length_ = 0;
  std::string name_ = "lo";  // which has all of 127.0.0.0/8, though it lists one address
  std::string vrf_;
  std::vector<Address> same_subnet_;  // this host's addresses in the subnet, if several interfaces are on it
};

}  // namespace dapl
