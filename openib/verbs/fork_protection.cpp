#include "openib/verbs/fork_protection.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>

#include "dapl/net/netlink.h"
#include "openib/verbs/optional_call.h"

namespace dapl::verbs {
namespace {

std::atomic<bool> protects_against_forks = false;

// For ibv_dontfork_range and ibv_dofork_range, which count the users of each page. They are not in the public
// header of libibverbs, so loading the provider must not depend on them.
bool call_on_range(const char* name, void* start, size_t length) noexcept {
  auto* const call = optional_call<int(void*, size_t)>(name);
  return call != nullptr && call(start, length) == 0;
}

// Older kernels to which a distribution has added the feature say so. libibverbs asks only from release 35.
bool kernel_reports_copy_on_fork() {
  // The headers of older systems do not name these.
  constexpr int kRdmaNetlink = 20;       // NETLINK_RDMA
  constexpr uint16_t kSystemGet = 5126;  // RDMA_NLDEV_CMD_SYS_GET of RDMA_NL_NLDEV
  constexpr uint16_t kCopyOnFork = 93;   // RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK
  const int opened = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, kRdmaNetlink);
  if (opened < 0) return false;
  const Descriptor netlink(opened, "netlink socket");
  struct {
    nlmsghdr header{.nlmsg_len = sizeof(nlmsghdr), .nlmsg_type = kSystemGet, .nlmsg_flags = NLM_F_REQUEST};
    std::array<std::byte, 256> attributes{};
  } message;
  if (send(netlink.get(), &message, sizeof message.header, 0) < 0 ||
      recv(netlink.get(), &message, sizeof message, 0) < 0 || message.header.nlmsg_type != kSystemGet)
    return false;
  const NetlinkBytes copies = find_attribute(message.attributes, kCopyOnFork);
  return !copies.empty() && copies.front() != std::byte{0};
}

bool kernel_copies_pinned_pages() {
  utsname system{};
  return (uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0) || kernel_reports_copy_on_fork();
}

// Advice splits a mapping, which the kernel does only between its pages.
uintptr_t page_size_at(uintptr_t address, uintptr_t smallest) {
  for (uintptr_t size = smallest; size != 0; size *= 2) {
    void* const page = reinterpret_cast<void*>(address & -size);
    if (madvise(page, size, MADV_RANDOM) == 0) return madvise(page, size, MADV_NORMAL) == 0 ? size : smallest;
    if (errno != EINVAL) break;
  }
  return smallest;
}

}  // namespace

void prepare_for_forks() {
  if (!protects_against_forks && !kernel_copies_pinned_pages() && ibv_fork_init() == 0)
    protects_against_forks = true;
}

HugePageProtection::HugePageProtection(void* address, size_t length) noexcept {
  if (!protects_against_forks || length == 0) return;
  const auto small = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto first = reinterpret_cast<uintptr_t>(address);
  const uintptr_t last = first + length - 1;
  const uintptr_t first_page = page_size_at(first, small);
  const uintptr_t last_page = page_size_at(last, small);
  if (first_page == small && last_page == small) return;
  const uintptr_t start = first & -first_page;
  const size_t whole = (last | (last_page - 1)) - start + 1;
  start_ = reinterpret_cast<void*>(start);
  if (call_on_range("ibv_dontfork_range", start_, whole)) length_ = whole;
}

HugePageProtection::~HugePageProtection() {
  if (length_ != 0) call_on_range("ibv_dofork_range", start_, length_);
}

}  // namespace dapl::verbs
