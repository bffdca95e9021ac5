#include "openib_ucm/manager.h"

#include <linux/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "openib_ucm/active_connection.h"
#include "openib_ucm/listener.h"
#include "openib_ucm/passive_connection.h"

namespace dapl {
namespace ucm {
namespace {

uint64_t random_seed() {
  // The clock serves where the kernel has no entropy yet.
  auto seed = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  uint64_t entropy = 0;
  return syscall(SYS_getrandom, &entropy, sizeof entropy, GRND_NONBLOCK) > 0 ? entropy : seed;
}

// Guarded by the control lock.
class Manager final : public ConnectionManager, private Environment {
 public:
  Manager(const BackendContext& context, verbs::Device& device, std::unique_ptr<handshake::Fabric> fabric)
      : loop_(context.loop),
        device_(device),
        device_events_(context.events),
        fabric_(std::move(fabric)),
        info_(handshake::manager_info("UCM", device, *fabric_)),
        machine_(*this, Tuning::from_settings(), context.counters, random_seed()),
        timer_(loop_, [this] { machine_.expire(); }) {
    const verbs::Port& port = device.port();
    if (!info_.datagrams) {
      throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                  "%s has no datagram queue pairs, which UD CM needs; use rdma_cm or socket CM",
                  port.device_name());
    }
    // On InfiniBand an address names its port by the LID alone.
    if (port.needs_route_header() && !port.is_ethernet()) {
      throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                  "%s needs a global route header, which UD CM cannot give on InfiniBand; use socket CM",
                  port.device_name());
    }
    info_.ip_addressed = false;
    info_.address = own_address(0);
  }

  ~Manager() override { machine_.repeat_disconnects(); }

  const ManagerInfo& info() const override { return info_; }

  void start() override {
    fabric_->start(device_, device_events_);
    transport_.emplace(
        loop_, *fabric_, device_events_, machine_.tuning().queue_size,
        [this](const UdAddress& from, const Message& message) { machine_.receive(from, message); });
    state_.emplace(ManagerState{loop_, *fabric_, machine_, *transport_});
    info_.address = own_address(transport_->qpn());
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    const auto port = static_cast<uint16_t>(qualifier);
    if (port == 0 || listeners_.contains(port)) return nullptr;
    return std::make_unique<UdListener>(listeners_, port, events);
  }

  Address parse_address(const sockaddr& address) const override {
    return address_of(parse_ud_address(address));
  }

  AddressText describe(const Address& address) const noexcept override {
    try {
      return ucm::describe(parse_ud_address(address.any));
    } catch (const Error&) {
      return {"unknown"};
    }
  }

  std::unique_ptr<dapl::Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                            const LocalEnd& local, PrivateData data) override {
    return std::make_unique<ActiveConnection>(*state_, parse_ud_address(peer.any), qualifier, local, data);
  }

 private:
  Address own_address(uint32_t qpn) const {
    const handshake::GidTable& gids = fabric_->gids();
    if (fabric_->port().is_ethernet()) return address_of({.gid = gids.preferred().gid, .qpn = qpn});
    return address_of({.lid = fabric_->port().attributes().lid, .qpn = qpn}, gids.first().gid.bytes);
  }

  TimePoint now() const noexcept override { return Clock::now(); }

  void send(const UdAddress& to, Message& message) noexcept override { transport_->send(to, message); }

  // The timer is never moved to a later time: firing for nothing costs less than waking the event thread to
  // say so.
  void wake_at(TimePoint due) noexcept override {
    if (timer_.running() && timer_due_ <= due) return;
    timer_due_ = due;
    timer_.start_at(due);
  }

  bool requested(Exchange& exchange, const Message& request) override {
    const auto listener = listeners_.find(static_cast<uint16_t>(request.destination_port));
    if (listener == listeners_.end()) return false;
    auto connection = std::make_unique<PassiveConnection>(*state_, exchange, request);
    listener->second->requested({std::move(connection), address_of(exchange.peer(), request.sender.gid),
                                 request.data.view(), request.datagram()});
    return true;
  }

  Loop& loop_;
  verbs::Device& device_;
  DeviceEvents& device_events_;
  std::unique_ptr<handshake::Fabric> fabric_;
  ManagerInfo info_;
  Listeners listeners_;
  Machine machine_;
  Timer timer_;
  TimePoint timer_due_;
  // Both once started.
  std::optional<UdTransport> transport_;
  std::optional<ManagerState> state_;
};

}  // namespace
}  // namespace ucm

Backend open_backend(const BackendContext& context) {
  handshake::FabricDevice opened(context, std::make_unique<verbs::Port>(context.parameters), std::nullopt);
  auto manager = std::make_unique<ucm::Manager>(context, *opened.device, std::move(opened.fabric));
  return {std::move(opened.device), std::move(manager)};
}

}  // namespace dapl
