// Protection domains, memory regions and memory windows.
#pragma once

#include "dapl/loop/adapter_lock.h"
#include "dapl/seam/device.h"
#include "openib/verbs/lifeline.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

// The IBV_ACCESS_REMOTE_* flags among the privileges.
unsigned remote_access(Privileges privileges);

class Domain final : public ProtectionDomain {
 public:
  explicit Domain(ibv_context* context) : pd_(ibv_alloc_pd(context), "ibv_alloc_pd") {}
  static Domain& of(ProtectionDomain& domain) { return static_cast<Domain&>(domain); }

  ibv_pd* native() const { return pd_.get(); }
  void destroy() override;

  // A region for the empty bind that unbinds a window: soft-RoCE's library needs one even there.
  ibv_mr* placeholder();

 private:
  OwnedPd pd_;
  std::byte placeholder_byte_{};
  OwnedMr placeholder_;
};

// Pinning and unpinning take long, so both release the adapter's lock.
class Region final : public MemoryRegion {
 public:
  Region(AdapterLock& lock, Domain& domain, void* address, size_t length, unsigned access);
  static Region& of(MemoryRegion& region) { return static_cast<Region&>(region); }

  ibv_mr* native() const { return mr_.get(); }
  const Lifeline& lifeline() const { return lifeline_; }
  uint32_t local_key() const override { return local_key_; }
  uint32_t remote_key() const override { return remote_key_; }
  void destroy() override;

 private:
  AdapterLock& lock_;
  OwnedMr mr_;
  uint32_t local_key_;
  uint32_t remote_key_;
  Lifeline lifeline_;
};

class Window final : public MemoryWindow {
 public:
  Window(Domain& domain, WindowScope scope);
  static Window& of(MemoryWindow& window) { return static_cast<Window&>(window); }

  // Throws if the window was released and cannot be had again.
  ibv_mw* native();
  const Lifeline& lifeline() const { return lifeline_; }
  bool endpoint_scoped() const { return type_ == IBV_MW_TYPE_2; }
  ibv_mr* placeholder() const { return placeholder_; }
  void destroy() override { mw_.destroy("ibv_dealloc_mw"); }

  // Gives the window back to the device, which unbinds it with no queue pair.
  void release() noexcept;

  // The latest bind posted, which may not have executed yet.
  struct LastBind {
    uint32_t key = 0;
    const QueuePair* bound_through = nullptr;  // null while unbound
  };
  LastBind last;

 private:
  ibv_pd* domain_;
  ibv_mw_type type_;
  ibv_mr* placeholder_;
  OwnedMw mw_;
  Lifeline lifeline_;
};

}  // namespace dapl::verbs
