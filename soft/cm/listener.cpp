#include "soft/cm/listener.h"

#include "soft/cm/local_socket.h"

namespace dapl::soft {
namespace {

constexpr std::chrono::minutes kBetweenComplaints{1};

}  // namespace

SoftListener::SoftListener(AdapterState& adapter, const Address& address, Descriptor tcp,
                           ListenerEvents& events)
    : adapter_(adapter),
      port_(address.port()),
      events_(events),
      callers_(adapter.loop, adapter.silence_limit) {
  callers_.listen_on(std::move(tcp), [this](Descriptor socket) { admit(std::move(socket), false); });
  if (Descriptor local = adapter.tcp_only ? Descriptor() : listen_locally(address)) {
    callers_.listen_on(std::move(local), [this](Descriptor socket) {
      if (trusted_peer(socket)) admit(std::move(socket), true);
    });
  }
}

void SoftListener::admit(Descriptor socket, bool local) {
  RequestEvents& listener = *this;
  callers_.add(std::make_unique<PassiveConnection>(adapter_, listener, std::move(socket), local, port_));
}

void SoftListener::arrived(PassiveConnection& connection, PrivateData data) noexcept {
  const Address peer = connection.peer().with_port(0);
  events_.requested({.connection = callers_.remove(connection), .peer = peer, .data = data});
}

void SoftListener::turned_away(PassiveConnection& connection, const char* cause, bool serious) noexcept {
  const std::unique_ptr<PassiveConnection> dropped = callers_.remove(connection);
  const Clock::time_point now = Clock::now();
  if (!serious || now < quiet_until_)
    return log(Log::Connection, "dropped a caller from %s: %s", dropped->peer().text().data(), cause);
  quiet_until_ = now + kBetweenComplaints;
  log(Log::Error, "dropped a caller from %s: %s (said at most once a minute)", dropped->peer().text().data(),
      cause);
}

}  // namespace dapl::soft
