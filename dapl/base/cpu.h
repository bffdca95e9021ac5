// What the code needs to know of the processor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace dapl {

// The unit in which cores exchange memory. Where a family has several sizes, this is the largest common one.
#if defined(__x86_64__) || defined(__i386__)
inline constexpr size_t kCacheLine = 64;
#else
inline constexpr size_t kCacheLine = 128;
#endif

// For each turn of a spin loop. How long it takes differs a hundredfold, so bound such a loop by the clock.
inline void cpu_relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb" ::: "memory");
#elif defined(__powerpc64__)
  asm volatile("or 1,1,1\n\tor 2,2,2" ::: "memory");  // low thread priority, and back
#endif
}

// Memory that shares no cache line with other memory. It is cut from a plain block, whose address stands just
// before it: aligned `new` would call aligned_alloc, which the malloc of some MPI libraries lacks, and
// posix_memalign costs several times as much.
inline void* allocate_cache_lines(size_t size) {
  const size_t lines = (size + kCacheLine - 1) / kCacheLine;
  void* const block = ::operator new((lines + 1) * kCacheLine);
  const size_t offset = kCacheLine - reinterpret_cast<uintptr_t>(block) % kCacheLine;
  auto* const start = reinterpret_cast<void**>(static_cast<std::byte*>(block) + offset);
  start[-1] = block;
  return start;
}

inline void free_cache_lines(void* memory) noexcept {
  if (memory != nullptr) ::operator delete(static_cast<void**>(memory)[-1]);
}

// A base for objects that posts and polls write, so that two threads never write one line by accident.
struct CacheAligned {
  static void* operator new(size_t size) { return allocate_cache_lines(size); }
  static void operator delete(void* memory) noexcept { free_cache_lines(memory); }
};

// The same for a container's elements.
template <class T>
struct CacheAlignedAllocator {
  using value_type = T;

  CacheAlignedAllocator() = default;
  template <class U>
  CacheAlignedAllocator(const CacheAlignedAllocator<U>& /*other*/) noexcept {}

  T* allocate(size_t count) const { return static_cast<T*>(allocate_cache_lines(count * sizeof(T))); }
  void deallocate(T* memory, size_t /*count*/) const noexcept { free_cache_lines(memory); }
  bool operator==(const CacheAlignedAllocator&) const = default;
};

}  // namespace dapl
