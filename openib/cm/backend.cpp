// libdaplofa: the verbs device, with connections through librdmacm.
#include "dapl/seam/backend.h"

#include <optional>

#include "dapl/base/settings.h"
#include "openib/cm/home.h"
#include "openib/cm/link.h"
#include "openib/verbs/device.h"

namespace dapl::cm {
namespace {

// The kernel lowers this to net.rdma_ucm.max_backlog. It drops the excess, which the requesters repeat.
constexpr int kBacklog = 1 << 16;

class PortListener final : public Listener, private IdEvents {
 public:
  PortListener(const Site& site, ListenerEvents& events)
      : site_(site), events_(events), id_(site.channel.create_id(this)) {}

  // False if the port is taken or reserved.
  bool listen(uint16_t port) {
    Address address = site_.address.with_port(port);
    if (rdma_bind_addr(id_.get(), &address.any) == 0 && rdma_listen(id_.get(), kBacklog) == 0) return true;
    if (errno == EADDRINUSE || errno == EACCES) return false;
    throw system_error("listening through rdma_cm", errno);
  }

 private:
  void handle(Event& event) noexcept override {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) id_.reset();
    if (!event.request) return;
    try {
      const Address peer = Address::from(*rdma_get_peer_addr(event.request.get()));
      auto link = std::make_unique<PassiveLink>(site_, event);
      events_.requested({.connection = std::move(link), .peer = peer, .data = event.data});
    } catch (const std::exception&) {
      event.request.reset();  // which rejects it
    }
  }

  const Site& site_;
  ListenerEvents& events_;
  OwnedId id_;
};

class Manager final : public ConnectionManager, private IdEvents {
 public:
  Manager(const BackendContext& context, std::unique_ptr<Channel> channel, Home home, const verbs::Port& port)
      : device_events_(context.events),
        channel_(std::move(channel)),
        home_(std::move(home.id)),
        info_{.provider_name = "CMA",
              .address = home.address,
              .connect_data_limit = kConnectDataLimit,
              .accept_data_limit = kAcceptDataLimit,
              .reject_data_limit = kRejectDataLimit},
        site_{.channel = *channel_,
              .loop = context.loop,
              .counters = context.counters,
              .port = port,
              .address = home.address,
              .address_resolution = {setting("DAPL_CM_ARP_TIMEOUT_MS"), setting("DAPL_CM_ARP_RETRY_COUNT")},
              .route_resolution = {setting("DAPL_CM_ROUTE_TIMEOUT_MS"), setting("DAPL_CM_ROUTE_RETRY_COUNT")},
              .handshake_time = std::chrono::milliseconds(setting("DAPL_CM_HANDSHAKE_TIME_MS")),
              .type_of_service = static_cast<uint8_t>(setting("DAPL_CM_TOS"))} {
    home_->context = static_cast<IdEvents*>(this);
  }

  const ManagerInfo& info() const override { return info_; }

  void start() override {
    if (site_.port.is_ethernet() && !site_.port.is_iwarp()) site_.neighbours.emplace();
    channel_->start();
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    if (qualifier == 0) return nullptr;  // the kernel would pick a port that no peer can know
    auto listener = std::make_unique<PortListener>(site_, events);
    if (!listener->listen(port_for_qualifier(qualifier))) return nullptr;
    return listener;
  }

  std::unique_ptr<Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier, const LocalEnd& local,
                                      PrivateData data) override {
    if (peer.family() != info_.address.family()) {
      throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                  "%s is not of the same IP version as this adapter's %s; open an entry that is",
                  peer.text().data(), info_.address.text().data());
    }
    Address target = peer.with_port(port_for_qualifier(qualifier));
    // The scope of a link-local address is an interface number, and the peer has given its own.
    if (target.family() == AF_INET6) target.v6.sin6_scope_id = info_.address.v6.sin6_scope_id;
    return std::make_unique<ActiveLink>(site_, target, local, data);
  }

 private:
  void handle(Event& event) noexcept override {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      home_.reset();
    } else if (event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      device_events_.port_disturbed(
          "the adapter's address has moved to another port; open the adapter again");
    }
  }

  DeviceEvents& device_events_;
  std::unique_ptr<Channel> channel_;
  OwnedId home_;
  ManagerInfo info_;
  Site site_;
};

}  // namespace
}  // namespace dapl::cm

// The second word of the parameters is ignored: the address decides the port.
dapl::Backend dapl::open_backend(const BackendContext& context) {
  const std::string& name = context.parameters.front();
  const auto address = name == "auto" ? std::nullopt : std::optional(local_address(name));
  auto channel = std::make_unique<cm::Channel>(context);
  cm::Home home = address ? cm::home_at(*channel, *address) : cm::first_active_home(*channel);

  // Not librdmacm's context, which all adapters of the process would share along with its events.
  auto port = std::make_unique<verbs::Port>(ibv_get_device_name(home.id->verbs->device), home.id->port_num);
  port->require_active();
  const verbs::PortChoices choices{.gid = home.id->route.addr.addr.ibaddr.sgid, .mtu = configured_mtu(*port)};
  auto device = verbs::open_device(context, std::move(port), choices);
  auto manager = std::make_unique<cm::Manager>(context, std::move(channel), std::move(home), device->port());
  return {std::move(device), std::move(manager)};
}
