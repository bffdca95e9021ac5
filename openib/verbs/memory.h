// Protection domains, memory regions and memory windows.
#pragma once

#include <optional>

#include "dapl/seam/device.h"
#include "openib/verbs/fork_protection.h"
#include "openib/verbs/liveness_token.h"
#include "openib/verbs/owned.h"
#include "openib/verbs/private_pages.h"

namespace dapl::verbs {

// The IBV_ACCESS_REMOTE_* flags among the privileges.
unsigned remote_access(Privileges privileges);

class Domain final : public ProtectionDomain {
 public:
  explicit Domain(ibv_context* context) : pd_(ibv_alloc_pd(context), "ibv_alloc_pd") {}
  static Domain& of(ProtectionDomain& domain) { return static_cast<Domain&>(domain); }

  ibv_pd* native() const { return pd_.get(); }
  Pin pin() { return pd_.pin(); }
  void destroy() override;

  // A type 1 window is unbound by binding it to zero bytes. The libraries of soft-RoCE and irdma want a
  // region even for that, so this gives a region of one byte that serves no other purpose.
  ibv_mr* placeholder();

 private:
  OwnedPd pd_;
  std::optional<PrivatePages> placeholder_memory_;
  OwnedMr placeholder_;
};

// Registering and deregistering take long, so both release the control lock.
class Region final : public MemoryRegion {
 public:
  Region(const Lane& control, Domain& domain, void* address, size_t length, unsigned access);
  static Region& of(MemoryRegion& region) { return static_cast<Region&>(region); }

  ibv_mr* native() const { return mr_.get(); }
  // Made for the first window that is bound to the region, since few regions ever have one.
  const LivenessToken& liveness() { return liveness_ ? *liveness_ : liveness_.emplace(); }
  uint32_t local_key() const override { return local_key_; }
  uint32_t remote_key() const override { return remote_key_; }
  void destroy() override;

 private:
  const Lane& control_;
  HugePageProtection huge_pages_;
  OwnedMr mr_;
  uint32_t local_key_;
  uint32_t remote_key_;
  std::optional<LivenessToken> liveness_;
};

// Guarded by the control lock.
class Window final : public MemoryWindow {
 public:
  Window(Domain& domain, WindowScope scope);
  static Window& of(MemoryWindow& window) { return static_cast<Window&>(window); }

  ibv_mw* native() const { return mw_.get(); }
  const LivenessToken& liveness() const { return liveness_; }
  bool endpoint_scoped() const { return type_ == IBV_MW_TYPE_2; }
  ibv_mr* placeholder() const { return placeholder_; }
  void destroy() override;

  // Only the queue pair that bound a type 2 window can invalidate it.
  bool can_be_bound_through(const dapl::QueuePair& queue_pair) const override {
    return !endpoint_scoped() || last.bound_through == &queue_pair;
  }

  // The latest bind posted, which may not have executed yet.
  struct LastBind {
    uint32_t key = 0;
    const QueuePair* bound_through = nullptr;  // null while unbound
  };
  LastBind last;

 private:
  ibv_mw_type type_;
  ibv_mr* placeholder_;
  OwnedMw mw_;
  LivenessToken liveness_;
};

}  // namespace dapl::verbs
