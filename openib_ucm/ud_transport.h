#pragma once

#include <functional>
#include <list>
#include <optional>
#include <unordered_map>

#include "openib_ucm/ud_address.h"
#include "openib_ucm/ud_queue.h"

namespace dapl::ucm {

// Carries messages between adapters: the wire format, who sent what, and a cache of address handles. Guarded
// by the control lock.
class UdTransport {
 public:
  using Deliver = std::function<void(const UdAddress& from, const handshake::Message& message)>;

  UdTransport(Loop& loop, const handshake::Fabric& fabric, DeviceEvents& events, uint32_t queue_size,
              Deliver deliver);

  uint32_t qpn() const { return queue_.qpn(); }

  // Nothing if this port cannot reach that kind of address.
  std::optional<handshake::Path> path_to(const UdAddress& peer) const;

  // Never blocks: while the next hop is unknown the message is lost, and its repeat gets through.
  void send(const UdAddress& to, handshake::Message& message) noexcept;

 private:
  struct CachedHandle {
    UdAddress port;  // without a queue pair number
    handshake::Path path;
    UdQueue::SharedHandle handle;
    Clock::time_point made;
    uint32_t gid_generation;
  };

  struct PortHash {
    size_t operator()(const UdAddress& port) const { return hash(port, 0); }
  };

  const CachedHandle* handle_for(const UdAddress& peer);
  CachedHandle* find(const UdAddress& port);
  void receive(handshake::Bytes datagram) noexcept;
  void note_destination(const UdAddress& from, const handshake::Message& request) noexcept;
  void forget_handles() noexcept;

  const handshake::Fabric& fabric_;
  Deliver deliver_;
  bool warned_ = false;
  UdQueue queue_;
  std::list<CachedHandle> cache_;  // the most recently used first
  std::unordered_map<UdAddress, std::list<CachedHandle>::iterator, PortHash> by_port_;
  // A peer knows us by the GID that it has sent its request to. These have used another than we would choose.
  std::unordered_map<UdAddress, handshake::Gid, PortHash> known_as_;
};

}  // namespace dapl::ucm
