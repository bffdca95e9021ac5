// What a Lock needs in order to be biased to one thread, which then takes it with no atomic instruction. The
// two atomic instructions of a lock and an unlock are about half of the time of a post or a dequeue.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "dapl/base/cpu.h"

namespace dapl {

class Lock;

inline uintptr_t thread_identity() noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
  return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
  return pthread_self();
#endif
}

// A thread to which locks can be biased. These records are never freed, and only their own thread writes one.
// They are not thread-local data, of which an old C library has little for a library that is loaded late.
struct alignas(kCacheLine) BiasOwner {
  // The caller's record. Null if there are none left, or if the system has no fence_all_threads().
  static BiasOwner* of_this_thread() noexcept;
  bool is_this_thread() const noexcept { return thread.load(std::memory_order_relaxed) == thread_identity(); }

  std::atomic<uintptr_t> thread{0};
  std::atomic<const Lock*> inside{nullptr};
};

// Tells the kernel that fence_all_threads() will be used. This is quickest while the process has one thread.
void enable_biasing() noexcept;
// Acts as if every thread of the process had executed a memory fence. It takes a few microseconds.
void fence_all_threads() noexcept;

}  // namespace dapl
