#include "soft/cm/manager.h"

#include "soft/cm/active_connection.h"
#include "soft/cm/listener.h"

namespace dapl::soft {

SoftManager::SoftManager(AdapterState& adapter)
    : adapter_(adapter),
      info_{.provider_name = "SOFT",
            .address = adapter.address,
            .handshake_only = true,
            .connect_data_limit = kMaxPrivateData,
            .accept_data_limit = kMaxPrivateData,
            .reject_data_limit = kMaxPrivateData} {}

std::unique_ptr<Listener> SoftManager::listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) {
  const Address address = adapter_.address.with_port(port_for_qualifier(qualifier));
  // Port 0 would mean any port, which no peer could find.
  Descriptor tcp = address.port() != 0 ? listen_tcp(address) : Descriptor();
  if (!tcp) return nullptr;
  return std::make_unique<SoftListener>(adapter_, address, std::move(tcp), events);
}

std::unique_ptr<Connection> SoftManager::connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                                 const LocalEnd& local, PrivateData data) {
  return std::make_unique<ActiveConnection>(adapter_, peer.with_port(port_for_qualifier(qualifier)), local,
                                            data);
}

}  // namespace dapl::soft
