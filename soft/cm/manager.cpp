#include "soft/cm/manager.h"

#include "soft/cm/active_connection.h"
#include "soft/cm/listener.h"

namespace dapl::soft {
namespace {

// These all lie below the ports that the kernel gives to sockets that connect.
constexpr uint32_t kFirstQualifiers = 10000;

}  // namespace

SoftManager::SoftManager(AdapterState& adapter)
    : state_(adapter),
      info_{.provider_name = "SOFT",
            .address = with_mark(adapter.entry.address, state_.host_mark),
            .handshake_only = true,
            .connect_data_limit = kMaxPrivateData,
            .accept_data_limit = kMaxPrivateData,
            .reject_data_limit = kMaxPrivateData} {
  info_.auto_choice = adapter.entry.auto_choice;
  // An address that is passed on as text loses its mark. Hosts then differ at least in their qualifiers.
  if (adapter.entry.address.is_loopback()) info_.qualifier_offset = state_.host_mark % kFirstQualifiers;
}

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
