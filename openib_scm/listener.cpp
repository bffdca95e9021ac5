#include "openib_scm/listener.h"

namespace dapl::scm {

SocketListener::SocketListener(const ManagerState& manager, Descriptor socket, const Address& address,
                               ListenerEvents& events)
    : manager_(manager), address_(address), events_(events), waiting_(manager.loop, manager.handshake_time) {
  waiting_.listen_on(std::move(socket), [this](Descriptor accepted) { admit(std::move(accepted)); });
}

void SocketListener::admit(Descriptor socket) {
  RequestEvents& listener = *this;
  waiting_.add(std::make_unique<PassiveConnection>(manager_, std::move(socket), address_.v4, listener))
      .read_request();
}

void SocketListener::arrived(PassiveConnection& connection, const handshake::Message& request) noexcept {
  const Address peer = connection.peer().with_port(0);
  events_.requested({waiting_.remove(connection), peer, request.data.view(), request.datagram()});
}

void SocketListener::turned_away(PassiveConnection& connection, handshake::ParseResult result,
                                 const handshake::Message& message) noexcept {
  const std::unique_ptr<PassiveConnection> dropped = waiting_.remove(connection);
  // A requester that gives up, or a port scan, is nothing to warn of.
  if (result == handshake::ParseResult::Incomplete) return;
  handshake::log_bad_message(result, message, dropped->peer().text().data(), warned_);
}

}  // namespace dapl::scm
