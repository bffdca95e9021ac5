// A queue pair as a connection manager sees it.
#pragma once

#include "dapl/seam/device.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

// A connected one is made in INIT with every remote access enabled; its connection manager takes it to RTS,
// and halt() to the error state. A datagram one is made in RTS.
class QueuePair : public dapl::QueuePair {
 public:
  // Every queue pair of a verbs::Device is one of these.
  static QueuePair& of(dapl::QueuePair& queue_pair) { return static_cast<QueuePair&>(queue_pair); }

  ibv_qp* native() const { return qp_.get(); }
  ibv_pd* domain() const { return qp_->pd; }
  uint32_t number() const { return qp_->qp_num; }

 protected:
  OwnedQp qp_;
};

}  // namespace dapl::verbs
