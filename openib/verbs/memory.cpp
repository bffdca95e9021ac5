#include "openib/verbs/memory.h"

#include <array>
#include <cstdio>

namespace dapl::verbs {
namespace {

[[noreturn]] void fail_registration(void* address, size_t length, int error) {
  if (error == EFAULT) {
    throw Error(
        failure(DAT_INVALID_PARAMETER),
        "cannot register %zu bytes at %p: not all are mapped, or writable if the privileges need that",
        length, address);
  }
  std::array<char, 48> operation{};
  std::snprintf(operation.data(), operation.size(), "registering %zu bytes", length);
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION), "%s",
              verbs_error(operation.data(), error).what());
}

OwnedMr register_region(const Lane& control, ibv_pd* domain, void* address, size_t length, unsigned access) {
  const Unlocked unlocked(control);
  ibv_mr* region = (ibv_reg_mr)(domain, address, length, static_cast<int>(access));
  // The kernel pins for writing whatever a window might be bound to, which read-only memory refuses.
  if (region == nullptr && errno == EFAULT && (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    region = (ibv_reg_mr)(domain, address, length, static_cast<int>(access & ~IBV_ACCESS_MW_BIND));
  }
  if (region == nullptr) fail_registration(address, length, errno);
  return {region, "ibv_reg_mr"};
}

}  // namespace

unsigned remote_access(Privileges privileges) {
  unsigned access = 0;
  if ((privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG) != 0) access |= IBV_ACCESS_REMOTE_READ;
  if ((privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != 0) access |= IBV_ACCESS_REMOTE_WRITE;
  if ((privileges & DAT_IB_MEM_PRIV_REMOTE_ATOMIC) != 0) access |= IBV_ACCESS_REMOTE_ATOMIC;
  return access;
}

void Domain::destroy() {
  placeholder_.destroy("ibv_dereg_mr");
  pd_.destroy("ibv_dealloc_pd");
}

ibv_mr* Domain::placeholder() {
  if (!placeholder_) {
    placeholder_memory_.emplace(1);
    placeholder_ = {(ibv_reg_mr)(native(), placeholder_memory_->data(), 1, IBV_ACCESS_MW_BIND), "ibv_reg_mr"};
  }
  return placeholder_.get();
}

Region::Region(const Lane& control, Domain& domain, void* address, size_t length, unsigned access)
    : control_(control),
      huge_pages_(address, length),
      mr_(register_region(control, domain.native(), address, length, access)),
      local_key_(mr_->lkey),
      remote_key_(mr_->rkey) {}

void Region::destroy() {
  if (liveness_) liveness_->revoke();
  const Unlocked unlocked(control_);
  mr_.destroy("ibv_dereg_mr");
}

Window::Window(Domain& domain, WindowScope scope)
    : type_(scope == WindowScope::Endpoint ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1),
      placeholder_(endpoint_scoped() ? nullptr : domain.placeholder()),
      mw_(ibv_alloc_mw(domain.native(), type_), "ibv_alloc_mw") {
  last.key = mw_->rkey;
}

void Window::destroy() {
  liveness_.revoke();
  mw_.destroy("ibv_dealloc_mw");
}

}  // namespace dapl::verbs
