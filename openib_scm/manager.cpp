#include "openib_scm/manager.h"

#include <cassert>

#include "dapl/base/settings.h"
#include "openib/handshake/port_gids.h"
#include "openib_scm/active_connection.h"
#include "openib_scm/listener.h"

namespace dapl {
namespace scm {
namespace {

// Both as in OFA dapl.
constexpr uint16_t kPortOffset = 1000;
constexpr uint32_t kInlineSize = 200;

uint16_t tcp_port(DAT_CONN_QUAL qualifier) { return static_cast<uint16_t>(qualifier + kPortOffset); }

constexpr DAT_RETURN kNoAddress = failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

Address named_address(std::string_view name) {
  Address address;
  try {
    address = local_address(name);
    Interface(address).require_up();
  } catch (const Error& error) {
    throw Error(error.code(), "unset or correct DAPL_SCM_NETDEV=%s: %s", name.data(), error.what());
  }
  if (address.family() == AF_INET) return address;
  throw Error(kNoAddress, "DAPL_SCM_NETDEV=%s has no IPv4 address, which socket CM needs; give it one",
              name.data());
}

// An IPv4 address of this host, which need not belong to the RDMA device.
Address adapter_address(const verbs::Port& port, AutoChoice& choice) {
  if (const std::string_view name = text_setting("DAPL_SCM_NETDEV"); !name.empty())
    return named_address(name);
  std::vector<InterfaceAddress> candidates = classified_addresses();
  std::erase_if(candidates,
                [](const InterfaceAddress& interface) { return interface.address.family() != AF_INET; });
  // Peers reach a RoCE port's own addresses, whatever kind of interface has them.
  for (const handshake::LocalGid& entry : handshake::read_gids(port)) {
    for (InterfaceAddress& interface : candidates) {
      if (handshake::gid_of(interface.address) == entry.gid.bytes)
        interface.kind = InterfaceAddress::Kind::Network;
    }
  }
  if (const std::optional<Address> address = reachable_address(candidates, &choice)) return *address;
  throw Error(kNoAddress, "socket CM needs an IPv4 address and no interface has one; add one, or use UD CM");
}

class Manager final : public ConnectionManager {
 public:
  Manager(const BackendContext& context, verbs::Device& device, std::unique_ptr<handshake::Fabric> fabric,
          const Address& address, const AutoChoice& choice)
      : device_(device),
        device_events_(context.events),
        info_(handshake::manager_info("SCM", device, *fabric)),
        fabric_(std::move(fabric)),
        state_{context.loop,
               *fabric_,
               context.counters,
               Interface(address, Interface::Route::Any),
               std::chrono::milliseconds(setting("DAPL_SCM_HANDSHAKE_TIME_MS")),
               std::chrono::seconds(setting("DAPL_SCM_SILENCE_S"))} {
    info_.address = address;
    info_.auto_choice = choice;
    info_.port_offset = kPortOffset;
  }

  const ManagerInfo& info() const override { return info_; }
  void start() override { fabric_->start(device_, device_events_); }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    const Address address = info_.address.with_port(tcp_port(qualifier));
    if (address.port() == 0) return nullptr;
    std::vector<Descriptor> sockets = state_.interface.listen(address.port());
    if (sockets.empty()) return nullptr;
    assert(sockets.size() == 1);  // since any route will do
    state_.keep_alive(sockets.front());
    return std::make_unique<SocketListener>(state_, std::move(sockets.front()), address, events);
  }

  Address parse_address(const sockaddr& address) const override {
    if (address.sa_family == AF_INET6) {
      throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                  "socket CM takes IPv4 addresses only; use the same provider on both sides");
    }
    return Address::from(address);
  }

  std::unique_ptr<dapl::Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                            const LocalEnd& local, PrivateData data) override {
    return std::make_unique<ActiveConnection>(state_, peer.with_port(tcp_port(qualifier)), local, data);
  }

 private:
  verbs::Device& device_;
  DeviceEvents& device_events_;
  ManagerInfo info_;
  std::unique_ptr<handshake::Fabric> fabric_;
  ManagerState state_;
};

}  // namespace

void ManagerState::keep_alive(const Descriptor& socket) const {
  if (silence_limit.count() != 0) fail_when_silent(socket, silence_limit);
}

}  // namespace scm

Backend open_backend(const BackendContext& context) {
  auto port = std::make_unique<verbs::Port>(context.parameters);
  port->require_active();  // first, since a port that is down may also have lost its address
  AutoChoice choice;
  const Address address = scm::adapter_address(*port, choice);
  handshake::FabricDevice opened(context, std::move(port), address, scm::kInlineSize);
  auto manager =
      std::make_unique<scm::Manager>(context, *opened.device, std::move(opened.fabric), address, choice);
  return {std::move(opened.device), std::move(manager)};
}

}  // namespace dapl
