#pragma once

#include "dapl/seam/device.h"
#include "openib/verbs/lifeline.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

class AddressHandle final : public dapl::AddressHandle {
 public:
  // On RoCE this blocks unless the neighbour is already resolved.
  AddressHandle(ibv_pd* domain, ibv_ah_attr route) : ah_(ibv_create_ah(domain, &route), "ibv_create_ah") {}

  void* native() const override { return ah_.get(); }
  ibv_ah* get() const { return ah_.get(); }
  const Lifeline& lifeline() const { return lifeline_; }
  void destroy() override { ah_.destroy("ibv_destroy_ah"); }

 private:
  OwnedAh ah_;
  Lifeline lifeline_;
};

}  // namespace dapl::verbs
