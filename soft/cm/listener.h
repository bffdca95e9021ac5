#pragma once

#include "dapl/net/pending_sockets.h"
#include "soft/cm/passive_connection.h"

namespace dapl::soft {

// A service point: a TCP socket, which is what reserves the qualifier against every process and user, and
// beside it a Unix socket for this user's processes on this host. Guarded by the control lock.
class SoftListener final : public Listener, private RequestEvents {
 public:
  SoftListener(AdapterState& adapter, const Address& address, Descriptor tcp, ListenerEvents& events);

 private:
  void admit(Descriptor socket, bool local);
  void arrived(PassiveConnection& connection, PrivateData data) noexcept override;
  void turned_away(PassiveConnection& connection, const char* cause, bool serious) noexcept override;

  AdapterState& adapter_;
  uint16_t port_;
  ListenerEvents& events_;
  Clock::time_point quiet_until_;  // strange callers must not fill the log
  PendingSockets<PassiveConnection> callers_;
};

}  // namespace dapl::soft
