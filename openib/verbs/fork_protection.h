// Before Linux 5.12 a fork can take registered pages away from the parent, which silently corrupts transfers.
// ibv_fork_init prevents that by keeping those pages from the child. It has a price, so it is called only
// there: a child cannot read such a page, and each region splits a mapping.
#pragma once

#include <cstddef>

namespace dapl::verbs {

// Has an effect only before the process has registered memory.
void prepare_for_forks();

// libibverbs keeps a region from children in small pages, which the kernel refuses inside a huge one. This
// keeps the whole of the huge pages instead, so that libibverbs finds nothing left to do. Make it before the
// region is registered, and destroy it afterwards. Safe on any thread.
class HugePageProtection {
 public:
  HugePageProtection(void* address, size_t length) noexcept;
  ~HugePageProtection();
  HugePageProtection(const HugePageProtection&) = delete;
  HugePageProtection& operator=(const HugePageProtection&) = delete;

 private:
  void* start_ = nullptr;
  size_t length_ = 0;  // 0 if nothing is protected
};

}  // namespace dapl::verbs
