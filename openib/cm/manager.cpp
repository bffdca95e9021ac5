#include "openib/cm/manager.h"

#include <algorithm>

#include "dapl/base/settings.h"
#include "openib/cm/active_connection.h"
#include "openib/cm/bound_address.h"
#include "openib/cm/listener.h"
#include "openib/handshake/port_gids.h"
#include "openib/verbs/device.h"
#include "openib/verbs/fork_protection.h"

namespace dapl::cm {
namespace {

uint32_t index_of_gid(const verbs::Port& port, const ibv_gid& gid) {
  if (port.is_iwarp()) return 0;
  for (const handshake::LocalGid& entry : handshake::read_gids(port)) {
    if (std::ranges::equal(entry.gid.bytes, gid.raw)) return entry.index;
  }
  return 0;
}

class Manager final : public ConnectionManager, private IdEvents {
 public:
  Manager(const BackendContext& context, std::unique_ptr<EventChannel> channel, BoundAddress bound,
          const verbs::Port& port)
      : device_events_(context.events),
        channel_(std::move(channel)),
        bound_id_(std::move(bound.id)),
        info_{.provider_name = "CMA",
              .address = bound.address,
              .connect_data_limit = kConnectDataLimit,
              .accept_data_limit = kAcceptDataLimit,
              .reject_data_limit = kRejectDataLimit},
        state_{
            .channel = *channel_,
            .loop = context.loop,
            .counters = context.counters,
            .port = port,
            .address = bound.address,
            .address_resolution = {setting("DAPL_CM_ARP_TIMEOUT_MS"), setting("DAPL_CM_ARP_RETRY_COUNT")},
            .route_resolution = {setting("DAPL_CM_ROUTE_TIMEOUT_MS"), setting("DAPL_CM_ROUTE_RETRY_COUNT")},
            .handshake_time = std::chrono::milliseconds(setting("DAPL_CM_HANDSHAKE_TIME_MS")),
            .type_of_service = static_cast<uint8_t>(setting("DAPL_CM_TOS"))} {
    bound_id_->context = static_cast<IdEvents*>(this);
    info_.auto_choice = std::move(bound.auto_choice);
    info_.repeats_connects = state_.repeats_connects();
  }

  const ManagerInfo& info() const override { return info_; }

  void start() override {
    if (state_.port.is_ethernet() && !state_.port.is_iwarp()) state_.neighbours.emplace();
    channel_->start();
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    if (qualifier == 0) return nullptr;  // the kernel would pick a port that no peer can know
    auto listener = std::make_unique<CmaListener>(state_, events);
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
    return std::make_unique<ActiveConnection>(state_, target, local, data);
  }

 private:
  void handle(Event& event) noexcept override {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      bound_id_.reset();
    } else if (event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      device_events_.port_disturbed(
          "the adapter's address has moved to another port; open the adapter again");
    }
  }

  DeviceEvents& device_events_;
  std::unique_ptr<EventChannel> channel_;
  OwnedId bound_id_;
  ManagerInfo info_;
  ManagerState state_;
};

}  // namespace
}  // namespace dapl::cm

// The second word of the parameters is ignored: the address decides the port.
dapl::Backend dapl::open_backend(const BackendContext& context) {
  verbs::prepare_for_forks();
  if (verbs::device_names().empty()) {
    throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE),
                "this host has no RDMA device; load its driver, or use ofa-v2-soft");
  }
  auto channel = std::make_unique<cm::EventChannel>(context);
  cm::BoundAddress bound = cm::bind_to(*channel, context.parameters.front());

  // Not librdmacm's context, which all adapters of the process would share along with its events.
  auto port = std::make_unique<verbs::Port>(ibv_get_device_name(bound.id->verbs->device), bound.id->port_num);
  port->require_active();
  const ibv_gid& gid = bound.id->route.addr.addr.ibaddr.sgid;
  const verbs::PortChoices choices{
      .gid = gid, .gid_index = cm::index_of_gid(*port, gid), .mtu = configured_mtu(*port)};
  auto device = verbs::open_device(context, std::move(port), choices);
  auto manager = std::make_unique<cm::Manager>(context, std::move(channel), std::move(bound), device->port());
  return {std::move(device), std::move(manager)};
}
