#pragma once

#include "dapl/net/pending_sockets.h"
#include "soft/cm/passive_connection.h"

namespace dapl::soft {

// A service point: a TCP socket, which is what reserves the qualifier against every process and user, and
// beside it a Unix socket for this user's processes on this host. Guarded by the control lock.
class SoftListener final : public Listener, private RequestEvents {
 public:
  SoftListener(ManagerState& manager, uint16_t port, std::vector<Descriptor> tcp, ListenerEvents& events);

 private:
  void admit(Descriptor socket, bool local);
  void arrived(PassiveConnection& connection, PrivateData data) noexcept override;
  void turned_away(PassiveConnection& connection, const char* cause, bool serious) noexcept override;

  ManagerState& manager_;
  uint16_t port_;
  ListenerEvents& events_;
  PendingSockets<PassiveConnection> pending_;
};

}  // namespace dapl::soft
