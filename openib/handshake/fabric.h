// How an adapter sits on the fabric, and what it agrees with each peer.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dapl/seam/backend.h"
#include "openib/handshake/message.h"
#include "openib/handshake/neighbours.h"
#include "openib/verbs/device.h"

namespace dapl::handshake {

// The way to a peer's port.
struct Path {
  Gid source;  // not its index, which can change
  GidBytes destination;
  uint16_t lid;
};

// What both ends will use, as far as the peer's request or reply decides it.
struct Terms {
  Path path;
  uint32_t peer_qpn;
  ibv_mtu mtu;
  uint8_t peer_reads_in;
  bool gids_paired;  // else both ends use their first GID
  bool alternative_taken;
  bool datagram;
};

struct Partition {
  uint16_t index = 0;
  // The handshake does not carry the key, and a peer in another partition is merely silent. So where the port
  // has a choice, this is "; ..." for the message.
  std::string advice;
};

// The GIDs and settings of an adapter's port, from which it makes the paths to its peers. Guarded by the
// control lock.
class Fabric {
 public:
  // Reads the settings. `port` outlives the Fabric; a GID of `adapter_ip` is preferred. Throws if the port
  // cannot be used, or lacks what a setting names.
  Fabric(const verbs::Port& port, const std::optional<Address>& adapter_ip);

  ~Fabric();
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  // From now on the GIDs follow the port's. If the preferred one goes, `events` hear of it.
  void start(verbs::Device& device, DeviceEvents& events);
  // Changes whenever the GIDs do. Address handles from before then may hold a GID that is gone.
  uint32_t generation() const { return generation_; }

  const verbs::Port& port() const { return port_; }
  const GidTable& gids() const { return gids_; }
  const Partition& partition() const { return partition_; }
  verbs::PortChoices choices() const;

  // `peer` is an address of the peer's host, which may show which subnet the two share.
  Gid propose(const Address& peer) const;
  Message request(const LocalEnd& local, const Gid& proposal, PrivateData data) const;
  Message reply(const LocalEnd& local, const Terms& terms, PrivateData data) const;
  Terms agree_to_request(const Message& request) const;
  Terms agree_to_reply(const Message& reply, const Gid& proposal) const;

  // Until this says Ready, a verbs call that names the path may block.
  Reach reach(const Path& path) const noexcept;

  ibv_ah_attr datagram_address_vector(const Path& path) const;
  // Takes a connected queue pair from INIT to RTS.
  void connect(const LocalEnd& local, const Terms& terms) const;

 private:
  Terms terms_for(const Message& peer) const;
  ibv_ah_attr address_vector(const Path& path, bool global) const;
  void reread_gids(DeviceEvents& events) noexcept;

  const verbs::Port& port_;
  verbs::Device* device_ = nullptr;  // once started
  uint32_t generation_ = 0;
  bool gid_lost_ = false;
  std::optional<uint32_t> forced_index_;
  GidTable gids_;
  Gid published_;                         // the preferred GID when the adapter was opened
  std::optional<Neighbours> neighbours_;  // on Ethernet
  ibv_mtu mtu_;
  ibv_mtu mtu_of_silent_peer_;
  Partition partition_;
  uint8_t service_level_;
  uint8_t ack_timer_;
  uint8_t ack_retries_;
  uint8_t rnr_timer_;
  uint8_t rnr_retries_;
  uint8_t hop_limit_;
  uint8_t traffic_class_;
  bool global_routing_;
};

ManagerInfo manager_info(const char* provider_name, const verbs::Device& device, const Fabric& fabric);

// A device, opened with the choices that its fabric has made.
struct FabricDevice {
  FabricDevice(const BackendContext& context, std::unique_ptr<verbs::Port> port,
               const std::optional<Address>& adapter_ip,
               uint32_t inline_size = verbs::PortChoices().inline_size);

  std::unique_ptr<verbs::Device> device;
  std::unique_ptr<Fabric> fabric;  // destroyed first
};

}  // namespace dapl::handshake
