#include "soft/cm/listener.h"

#include "soft/cm/local_socket.h"

namespace dapl::soft {

SoftListener::SoftListener(ManagerState& manager, uint16_t port, std::vector<Descriptor> tcp,
                           ListenerEvents& events)
    : manager_(manager),
      port_(port),
      events_(events),
      pending_(manager.adapter.loop, manager.adapter.silence_limit) {
  for (Descriptor& listener : tcp)
    pending_.listen_on(std::move(listener), [this](Descriptor socket) { admit(std::move(socket), false); });
  if (!manager.adapter.pollers) return;
  if (Descriptor local = listen_locally(manager.opener, manager.adapter.entry.address.with_port(port)))
    pending_.listen_on(std::move(local), [this](Descriptor socket) { admit(std::move(socket), true); });
}

void SoftListener::admit(Descriptor socket, bool local) {
  RequestEvents& listener = *this;
  pending_.add(std::make_unique<PassiveConnection>(manager_, listener, std::move(socket), local, port_));
}

void SoftListener::arrived(PassiveConnection& connection, PrivateData data) noexcept {
  const Address peer = with_mark(connection.peer().with_port(0), manager_.host_mark);
  events_.requested({.connection = pending_.remove(connection), .peer = peer, .data = data});
}

void SoftListener::turned_away(PassiveConnection& connection, const char* cause, bool serious) noexcept {
  const std::unique_ptr<PassiveConnection> dropped = pending_.remove(connection);
  log(serious ? Log::Error : Log::Connection, "dropped a connection from %s: %s",
      dropped->peer().text().data(), cause);
}

}  // namespace dapl::soft
