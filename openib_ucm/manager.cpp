// UD CM: all of an adapter's connections are made through one datagram queue pair.
#include <linux/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <unordered_map>

#include "openib_ucm/connection.h"
#include "openib_ucm/messenger.h"

namespace dapl {
namespace ucm {
namespace {

using Listeners = std::unordered_map<uint16_t, ListenerEvents*>;

uint64_t random_seed() {
  // The clock serves where the kernel has no entropy yet.
  auto seed = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  uint64_t entropy = 0;
  return syscall(SYS_getrandom, &entropy, sizeof entropy, GRND_NONBLOCK) > 0 ? entropy : seed;
}

class ServicePoint final : public Listener {
 public:
  ServicePoint(Listeners& listeners, uint16_t port, ListenerEvents& events)
      : listeners_(listeners), port_(port) {
    listeners_.emplace(port, &events);
  }
  ~ServicePoint() override { listeners_.erase(port_); }

 private:
  Listeners& listeners_;
  uint16_t port_;
};

// Guarded by the adapter's lock.
class Manager final : public ConnectionManager, private Environment {
 public:
  Manager(const BackendContext& context, const verbs::Port& port)
      : loop_(context.loop),
        fabric_(port, std::nullopt),
        machine_(*this, Tuning::from_settings(), context.counters, random_seed()),
        alarm_(loop_, [this] { machine_.expire(); }) {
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

  const handshake::Fabric& fabric() const { return fabric_; }
  const ManagerInfo& info() const override { return info_; }

  void start() override {
    fabric_.start();
    messenger_.emplace(loop_, fabric_, [this](const Station& from, const Message& message) {
      machine_.receive(from, message);
    });
    info_.address = own_address(messenger_->qpn());
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    const auto port = static_cast<uint16_t>(qualifier);
    if (port == 0 || listeners_.contains(port)) return nullptr;
    return std::make_unique<ServicePoint>(listeners_, port, events);
  }

  Address parse_address(const sockaddr& address) const override { return address_of(station_of(address)); }

  AddressText describe(const Address& address) const noexcept override {
    try {
      return ucm::describe(station_of(address.any));
    } catch (const Error&) {
      return {"unknown"};
    }
  }

  std::unique_ptr<dapl::Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                            const LocalEnd& local, PrivateData data) override {
    const Station station = station_of(peer.any);
    auto connection = std::make_unique<Connection>(loop_, fabric_, machine_);
    connection->connect(station, messenger_->path_to(station), qualifier, local, data);
    return connection;
  }

 private:
  Address own_address(uint32_t qpn) const {
    const handshake::GidTable& gids = fabric_.gids();
    if (fabric_.port().is_ethernet()) return address_of({.gid = gids.preferred().gid, .qpn = qpn});
    return address_of({.lid = fabric_.port().attributes().lid, .qpn = qpn}, gids.first().gid.bytes);
  }

  TimePoint now() const noexcept override { return Clock::now(); }

  void send(const Station& to, Message& message) noexcept override { messenger_->send(to, message); }

  // The alarm is never put back: ringing for nothing costs less than waking the event thread to say so.
  void wake_at(TimePoint due) noexcept override {
    if (alarm_.running() && alarm_due_ <= due) return;
    alarm_due_ = due;
    alarm_.start_at(due);
  }

  bool requested(Exchange& exchange, const Message& request) override {
    const auto listener = listeners_.find(static_cast<uint16_t>(request.destination_port));
    if (listener == listeners_.end()) return false;
    auto connection = std::make_unique<Connection>(loop_, fabric_, machine_);
    connection->adopt(exchange, request);
    listener->second->requested({std::move(connection), address_of(exchange.peer(), request.sender.gid),
                                 request.data.view(), request.datagram()});
    return true;
  }

  Loop& loop_;
  handshake::Fabric fabric_;
  ManagerInfo info_ = handshake::manager_info("UCM");
  Listeners listeners_;
  Machine machine_;
  Timer alarm_;
  TimePoint alarm_due_;
  std::optional<Messenger> messenger_;  // once started
};

}  // namespace
}  // namespace ucm

Backend open_backend(const BackendContext& context) { return handshake::open_backend<ucm::Manager>(context); }

}  // namespace dapl
