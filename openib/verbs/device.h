// The device of the three verbs providers.
#pragma once

#include <functional>
#include <memory>

#include "dapl/seam/backend.h"
#include "openib/verbs/port.h"

namespace dapl::verbs {

// The Q_Key of every datagram queue pair, as in OFA dapl.
inline constexpr uint32_t kDatagramKey = 0x78654321;

// The attributes that take a connected queue pair to RTR, and on to RTS, on InfiniBand and RoCE.
inline constexpr int kReadyToReceiveMask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
inline constexpr int kReadyToSendMask =
    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

// What the connection manager has chosen.
struct PortChoices {
  ibv_gid gid{};  // reported as DAT_IB_GID
  uint32_t gid_index = 0;
  ibv_mtu mtu = IBV_MTU_1024;  // reported as DAT_IB_TRANSPORT_MTU, and the limit of a datagram
  uint16_t pkey_index = 0;
  uint32_t qkey = kDatagramKey;
  uint32_t inline_size = 64;  // unless DAPL_MAX_INLINE is set
};

// A connection manager may make verbs objects of its own on port().context(). It leaves their context
// pointers null, and their asynchronous events are then acknowledged and dropped.
class Device : public dapl::Device {
 public:
  virtual const Port& port() const = 0;
  // The handler runs under the control lock whenever the port's GID table has changed. Null for none.
  virtual void on_gid_change(std::function<void()> handler) = 0;
};

std::unique_ptr<Device> open_device(const BackendContext& context, std::unique_ptr<Port> port,
                                    const PortChoices& choices);

}  // namespace dapl::verbs
