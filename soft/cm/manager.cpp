#include "soft/cm/manager.h"

#include "soft/cm/active_connection.h"
#include "soft/cm/listener.h"

namespace dapl::soft {

SoftManager::SoftManager(AdapterState& adapter)
    : state_(adapter),
      info_{.provider_name = "SOFT",
            .address = with_mark(adapter.entry.address, state_.host_mark),
            .handshake_only = true,
            .connect_data_limit = kMaxPrivateData,
            .accept_data_limit = kMaxPrivateData,
            .reject_data_limit = kMaxPrivateData} {}

std::unique_ptr<Listener> SoftManager::listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) {
  const uint16_t port = port_for_qualifier(qualifier);
  // Port 0 would mean any port, which no peer could find.
  if (port == 0) return nullptr;
  std::vector<Descriptor> tcp = state_.adapter.interface.listen(port);
  if (tcp.empty()) return nullptr;
  return std::make_unique<SoftListener>(state_, port, std::move(tcp), events);
}

Address SoftManager::parse_address(const sockaddr& address) const {
  return with_mark(Address::from(address), mark_of(address));
}

std::unique_ptr<Connection> SoftManager::connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                                 const LocalEnd& local, PrivateData data) {
  return std::make_unique<ActiveConnection>(state_, peer.with_port(port_for_qualifier(qualifier)), local,
                                            data);
}

}  // namespace dapl::soft
