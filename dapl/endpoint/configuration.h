#pragma once

#include "dapl/endpoint/srq.h"
#include "dapl/event/evd.h"
#include "dapl/memory/zone.h"

namespace dapl {

// What a consumer chooses for an endpoint, checked. Any of the objects may be missing.
struct Configuration {
  Use<Zone> zone;
  Use<Evd> receive_evd;
  Use<Evd> request_evd;
  Use<Evd> connection_evd;
  Use<Srq> srq;
  DAT_EP_ATTR attributes{};

  // From the arguments of dat_ep_create. `position` is that of `attributes`, which may be null.
  static Configuration make(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                            DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, Srq* srq,
                            const DAT_EP_ATTR* attributes, int position);
  // With the changes of dat_ep_modify.
  Configuration modified(Adapter& adapter, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM& changes) const;

  bool datagram() const;
  // A queue without an EVD has no depth. These are always acceptable to dat_ep_create.
  DAT_EP_ATTR effective_attributes() const;
  QueuePairSpec queue_pair_spec() const;
};

}  // namespace dapl
