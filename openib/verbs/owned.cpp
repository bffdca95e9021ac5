#include "openib/verbs/owned.h"

#include <poll.h>
#include <sys/resource.h>

#include <cerrno>

#include "dapl/base/limits.h"

namespace dapl::verbs {

Error verbs_error(const char* operation, int error_number) noexcept {
  // With a limit of zero the kernel answers EPERM.
  const ErrorText limit =
      error_number == ENOMEM || error_number == EPERM ? describe_rlimit(RLIMIT_MEMLOCK) : ErrorText{};
  if (limit[0] == '\0') return system_error(operation, error_number);
  return {failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY), "%s: %s, and %s", operation,
          error_text(error_number), limit.data()};
}

// Before Linux 6.4 a read that must not block answers EAGAIN even then, and only poll tells.
bool channel_is_closed(int descriptor) noexcept {
  if (errno != EAGAIN && errno != EINTR) return true;
  pollfd channel{.fd = descriptor};
  return poll(&channel, 1, 0) > 0;
}

int deallocate_window(ibv_mw* window) { return ibv_dealloc_mw(window); }
int deallocate_thread_domain(ibv_td* domain) { return ibv_dealloc_td(domain); }

}  // namespace dapl::verbs
