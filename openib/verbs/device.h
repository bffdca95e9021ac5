// The device of the three verbs providers.
#pragma once

#include <memory>

#include "dapl/seam/backend.h"
#include "openib/verbs/port.h"

namespace dapl::verbs {

// The Q_Key of every datagram queue pair, as in OFA dapl.
inline constexpr uint32_t kDatagramKey = 0x78654321;

// What the connection manager has chosen.
struct PortChoices {
  ibv_gid gid{};               // reported as DAT_IB_GID
  ibv_mtu mtu = IBV_MTU_1024;  // reported as DAT_IB_TRANSPORT_MTU, and the limit of a datagram
  uint16_t pkey_index = 0;
  uint32_t qkey = kDatagramKey;
};

// A connection manager may make verbs objects of its own on port().context(). It leaves their context
// pointers null, and their asynchronous events are then acknowledged and dropped.
class Device : public dapl::Device {
 public:
  virtual const Port& port() const = 0;
};

std::unique_ptr<Device> open_device(const BackendContext& context, std::unique_ptr<Port> port,
                                    const PortChoices& choices);

}  // namespace dapl::verbs
