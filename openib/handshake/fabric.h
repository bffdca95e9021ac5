// How an adapter sits on the fabric, and what it agrees with each peer.
#pragma once

#include <memory>
#include <optional>

#include "dapl/seam/backend.h"
#include "openib/handshake/message.h"
#include "openib/handshake/neighbours.h"
#include "openib/verbs/device.h"

namespace dapl::handshake {

// The way to a peer's port.
struct Path {
  const LocalGid* source;
  GidBytes destination;
  uint16_t lid;
};

// What both ends will use, as far as the peer's request or reply decides it.
struct Terms {
  Path path;
  uint32_t peer_qpn;
  ibv_mtu mtu;
  uint8_t peer_reads_in;
  bool offer_taken;
  bool datagram;
};

// Constant once started.
class Fabric {
 public:
  // Reads the settings. `port` outlives the Fabric; a GID of `adapter_ip` is preferred. Throws if the port
  // cannot be used, or lacks what a setting names.
  Fabric(const verbs::Port& port, const std::optional<Address>& adapter_ip);

  void start();

  const verbs::Port& port() const { return port_; }
  const GidTable& gids() const { return gids_; }
  verbs::PortChoices choices() const;

  Message request(const LocalEnd& local, PrivateData data) const;
  Message reply(const LocalEnd& local, const Terms& terms, PrivateData data) const;
  Terms agree(const Message& peer) const;

  // Until this says Ready, a verbs call that names the path may block.
  Reach reach(const Path& path) const noexcept;

  ibv_ah_attr datagram_route(const Path& path) const;
  // Takes a connected queue pair from INIT to RTS.
  void connect(const LocalEnd& local, const Terms& terms) const;

 private:
  ibv_ah_attr route(const Path& path, bool global) const;

  const verbs::Port& port_;
  GidTable gids_;
  std::optional<Neighbours> neighbours_;  // on Ethernet
  ibv_mtu mtu_;
  ibv_mtu mtu_of_silent_peer_;
  uint16_t pkey_index_;
  uint8_t service_level_;
  uint8_t ack_timer_;
  uint8_t ack_retries_;
  uint8_t rnr_timer_;
  uint8_t rnr_retries_;
  uint8_t hop_limit_;
  uint8_t traffic_class_;
  bool global_routing_;
};

ManagerInfo manager_info(const char* provider_name);

// A Manager is made from the context and the port, and has a fabric(). Until it is started it must not use
// the port when destroyed, because a device that fails to open takes the port with it.
template <class Manager>
Backend open_backend(const BackendContext& context) {
  auto port = std::make_unique<verbs::Port>(context.parameters);
  auto manager = std::make_unique<Manager>(context, *port);
  const verbs::PortChoices choices = manager->fabric().choices();
  return {verbs::open_device(context, std::move(port), choices), std::move(manager)};
}

}  // namespace dapl::handshake
