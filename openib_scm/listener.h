#pragma once

#include "dapl/net/pending_sockets.h"
#include "openib_scm/passive_connection.h"

namespace dapl::scm {

// A listening socket, and the connections whose request has not yet arrived. Guarded by the control lock.
class SocketListener final : public Listener, private RequestEvents {
 public:
  SocketListener(const ManagerState& manager, Descriptor socket, const Address& address,
                 ListenerEvents& events);

 private:
  void admit(Descriptor socket);

  void arrived(PassiveConnection& connection, const handshake::Message& request) noexcept override;
  void turned_away(PassiveConnection& connection, handshake::ParseResult result,
                   const handshake::Message& message) noexcept override;

  const ManagerState& manager_;
  Address address_;
  ListenerEvents& events_;
  bool warned_ = false;
  PendingSockets<PassiveConnection> waiting_;
};

}  // namespace dapl::scm
