// What a Lock needs in order to be biased to one thread, which then takes it with no atomic instruction. On
// many processors the two atomic instructions of a lock and an unlock take as long as the rest of a post.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

namespace dapl {

inline uintptr_t thread_identity() noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
  return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
  return pthread_self();
#endif
}

// A thread to which one lock can be biased. The record stays that thread's for good, because a former owner
// may be about to write it. Only that thread does.
struct BiasOwner {
  bool is_this_thread() const noexcept { return thread.load(std::memory_order_relaxed) == thread_identity(); }

  std::atomic<uintptr_t> thread{0};
  std::atomic<uint32_t> inside{0};  // a whole word, which some processors store sooner than a byte
};

// Tells the kernel that fence_all_threads() will be used. This is quickest while the process has one thread.
void enable_biasing() noexcept;
// False if the system has no fence_all_threads().
bool may_bias() noexcept;
// Acts as if every thread of the process had executed a memory fence. It takes a few microseconds.
void fence_all_threads() noexcept;

}  // namespace dapl
