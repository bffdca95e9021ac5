#include "soft/cm/manager.h"

#include <unordered_map>

#include "dapl/net/socket.h"
#include "soft/cm/attempt.h"
#include "soft/cm/caller.h"
#include "soft/cm/local_socket.h"

namespace dapl::soft {
namespace {

// Callers that have not yet sent their request. Beyond this, new ones wait in the kernel's backlog.
constexpr size_t kMaxSilentCallers = 256;

// The TCP port is what reserves a qualifier, against every process and user.
class SoftListener final : public Listener, private CallerOwner {
 public:
  SoftListener(Adapter& adapter, const Address& address, Descriptor tcp, ListenerEvents& events)
      : adapter_(adapter),
        port_(address.port()),
        events_(events),
        tcp_(adapter.loop, std::move(tcp), [this](Descriptor socket) { take(std::move(socket), false); }) {
    if (Descriptor listener = adapter.tcp_only ? Descriptor() : listen_locally(address)) {
      local_.emplace(adapter.loop, std::move(listener), [this](Descriptor socket) {
        if (trusted_peer(socket)) take(std::move(socket), true);
      });
    }
  }

 private:
  void take(Descriptor socket, bool local) {
    CallerOwner& owner = *this;
    auto caller = std::make_unique<Caller>(adapter_, owner, std::move(socket), local, port_);
    callers_.emplace(caller.get(), std::move(caller));
    if (callers_.size() >= kMaxSilentCallers) (local ? *local_ : tcp_).pause();
  }

  std::unique_ptr<Caller> release(Caller& caller) noexcept {
    if (callers_.size() >= kMaxSilentCallers) {
      tcp_.resume();
      if (local_) local_->resume();
    }
    return std::move(callers_.extract(&caller).mapped());
  }

  void requested(Caller& caller, const Address& peer, PrivateData data) noexcept override {
    events_.requested({.connection = release(caller), .peer = peer, .data = data});
  }

  void drop(Caller& caller) noexcept override { release(caller); }

  Adapter& adapter_;
  uint16_t port_;
  ListenerEvents& events_;
  std::unordered_map<Caller*, std::unique_ptr<Caller>> callers_;
  Acceptor tcp_;
  std::optional<Acceptor> local_;
};

}  // namespace

Manager::Manager(Adapter& adapter)
    : adapter_(adapter),
      info_{.provider_name = "SOFT",
            .address = adapter.address,
            .connect_data_limit = kMaxPrivateData,
            .accept_data_limit = kMaxPrivateData,
            .reject_data_limit = kMaxPrivateData} {}

std::unique_ptr<Listener> Manager::listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) {
  const Address address = adapter_.address.with_port(port_for_qualifier(qualifier));
  // Port 0 would mean any port, which no peer could find.
  Descriptor tcp = address.port() != 0 ? listen_tcp(address) : Descriptor();
  if (!tcp) return nullptr;
  return std::make_unique<SoftListener>(adapter_, address, std::move(tcp), events);
}

std::unique_ptr<Connection> Manager::connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                             const LocalEnd& local, PrivateData data) {
  return std::make_unique<Attempt>(adapter_, peer.with_port(port_for_qualifier(qualifier)), local, data);
}

}  // namespace dapl::soft
