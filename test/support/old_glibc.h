// What the tests use and glibc before 2.33 lacks. The archive's conformance suite is built against such a
// one.
#pragma once

#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

// The same fields, as int.
#define mallinfo2 mallinfo

#if !__GLIBC_PREREQ(2, 30)
static inline pid_t gettid() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

static inline int tgkill(pid_t process, pid_t thread, int signal) noexcept {
  return static_cast<int>(syscall(SYS_tgkill, process, thread, signal));
}
#endif
