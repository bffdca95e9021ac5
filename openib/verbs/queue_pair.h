// A queue pair as a connection manager sees it.
#pragma once

#include <atomic>

#include "dapl/seam/device.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

// A connected one is made in INIT with every remote access enabled, and its connection manager takes it to
// RTS. A datagram one is made in RTS. The calls here are made under the control lock.
class QueuePair : public dapl::QueuePair {
 public:
  // Every queue pair of a verbs::Device is one of these.
  static QueuePair& of(dapl::QueuePair& queue_pair) { return static_cast<QueuePair&>(queue_pair); }

  ibv_qp* native() const { return qp_.get(); }
  void* driver_object() const noexcept override { return native(); }
  uint32_t number() const { return qp_->qp_num; }
  virtual ibv_pd* domain() const = 0;

  // Once it is in RTS. `ack_timer` is its ibv_qp_attr::timeout, and 0 on iWARP.
  void note_connected(uint8_t ack_timer) noexcept {
    ack_timer_.store(ack_timer, std::memory_order_relaxed);
    connected_.store(true, std::memory_order_relaxed);
  }

  // Pins the ibv_qp and all that it is made from, for as long as the kernel would make their destruction
  // wait.
  virtual Pin pin() = 0;

 protected:
  OwnedQp qp_;
  // Atomic, since they are read under the lane.
  std::atomic<uint8_t> ack_timer_ = 0;
  std::atomic<bool> connected_ = false;
};

}  // namespace dapl::verbs
