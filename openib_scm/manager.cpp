// Socket CM: each connection is made, and then watched, through a TCP socket of its own.
#include "dapl/base/settings.h"
#include "openib_scm/adapter_address.h"
#include "openib_scm/outgoing.h"
#include "openib_scm/service_point.h"

namespace dapl {
namespace scm {
namespace {

// As in OFA dapl.
uint16_t tcp_port(DAT_CONN_QUAL qualifier) { return static_cast<uint16_t>(qualifier + 1000); }

ManagerInfo socket_manager_info() {
  ManagerInfo info = handshake::manager_info("SCM");
  info.address = adapter_address();
  return info;
}

class Manager final : public ConnectionManager {
 public:
  Manager(const BackendContext& context, const verbs::Port& port)
      : fabric_(port, info_.address),
        site_{context.loop, fabric_, context.counters,
              std::chrono::milliseconds(setting("DAPL_SCM_HANDSHAKE_TIME_MS")),
              std::chrono::seconds(setting("DAPL_SCM_SILENCE_S"))} {}

  const handshake::Fabric& fabric() const { return fabric_; }
  const ManagerInfo& info() const override { return info_; }
  void start() override { fabric_.start(); }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override {
    const Address address = info_.address.with_port(tcp_port(qualifier));
    Descriptor socket = address.port() != 0 ? listen_tcp(address) : Descriptor();
    if (!socket) return nullptr;
    site_.keep_alive(socket);
    return std::make_unique<ServicePoint>(site_, std::move(socket), address, events);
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
    return std::make_unique<Outgoing>(site_, peer.with_port(tcp_port(qualifier)), local, data);
  }

 private:
  ManagerInfo info_ = socket_manager_info();
  handshake::Fabric fabric_;
  Site site_;
};

}  // namespace
}  // namespace scm

Backend open_backend(const BackendContext& context) { return handshake::open_backend<scm::Manager>(context); }

}  // namespace dapl
