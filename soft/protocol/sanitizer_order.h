// Shows ThreadSanitizer the order that a channel makes between two ends in one process. It cannot see that by
// itself, because each end maps a ring at an address of its own, and sockets are used through syscall(). In
// other builds this is nothing.
#pragma once

#if defined(__SANITIZE_THREAD__)
#define DAPL_SOFT_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define DAPL_SOFT_THREAD_SANITIZER
#endif
#endif

#ifdef DAPL_SOFT_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace dapl::soft::sanitizer_order {

#ifdef DAPL_SOFT_THREAD_SANITIZER
inline char all_channels;
// Before a frame or an acknowledgement can be seen, and after one has been.
inline void release() { __tsan_release(&all_channels); }
inline void acquire() { __tsan_acquire(&all_channels); }
#else
inline void release() {}
inline void acquire() {}
#endif

}  // namespace dapl::soft::sanitizer_order
