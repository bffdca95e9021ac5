// Carries messages between stations: the wire format, who sent what, and the address handles.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <unordered_map>

#include "openib_ucm/mailbox.h"
#include "openib_ucm/station.h"

namespace dapl::ucm {

// Guarded by the adapter's lock.
class Messenger {
 public:
  using Deliver = std::function<void(const Station& from, const handshake::Message& message)>;

  Messenger(Loop& loop, const handshake::Fabric& fabric, Deliver deliver);

  uint32_t qpn() const { return mailbox_.qpn(); }

  // Nothing if this port cannot reach that kind of station.
  std::optional<handshake::Path> path_to(const Station& station) const;

  // Never blocks: while the next hop is unknown the message is lost, and its repeat gets through.
  void send(const Station& to, handshake::Message& message) noexcept;

 private:
  struct Known {
    Station port;  // without a queue pair number
    handshake::Path path;
    Mailbox::Route route;
    Clock::time_point made;
  };

  struct PortHash {
    size_t operator()(const Station& port) const { return hash(port, 0); }
  };

  const Known* way_to(const Station& station);
  Known* find(const Station& port);
  void receive(handshake::Bytes datagram) noexcept;
  void forget_routes() noexcept;

  const handshake::Fabric& fabric_;
  Deliver deliver_;
  bool warned_ = false;
  Mailbox mailbox_;
  std::list<Known> known_;  // the most recently used first
  std::unordered_map<Station, std::list<Known>::iterator, PortHash> by_port_;
};

}  // namespace dapl::ucm
