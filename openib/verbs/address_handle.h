#pragma once

#include "dapl/seam/device.h"
#include "openib/verbs/liveness_token.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

class AddressHandle final : public dapl::AddressHandle {
 public:
  // On RoCE this blocks unless the neighbour is already resolved.
  AddressHandle(ibv_pd* domain, ibv_ah_attr vector) : ah_(ibv_create_ah(domain, &vector), "ibv_create_ah") {}

  void* native() const override { return ah_.get(); }
  ibv_ah* get() const { return ah_.get(); }
  const LivenessToken& liveness() const { return liveness_; }
  void destroy() override {
    liveness_.revoke();
    ah_.destroy("ibv_destroy_ah");
  }

 private:
  OwnedAh ah_;
  LivenessToken liveness_;
};

}  // namespace dapl::verbs
