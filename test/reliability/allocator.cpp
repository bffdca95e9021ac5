// The allocation half of the interposer. A sanitizer has its own malloc, so there it replaces `new` instead.
#include <cerrno>
#include <cstdlib>
#include <new>

#include "test/reliability/interposer.h"

namespace {

void* counted(void* block) {
  if (block != nullptr) count_blocks(+1);
  return block;
}

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocation_fails() ? nullptr : counted(std::malloc(size));
}

void* operator new(size_t size) {
  void* block = operator new(size, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept {
  if (block != nullptr) count_blocks(-1);
  std::free(block);
}

void* operator new[](size_t size) { return operator new(size); }
void* operator new[](size_t size, const std::nothrow_t& tag) noexcept { return operator new(size, tag); }
void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete[](void* block, size_t /*size*/) noexcept { operator delete(block); }

#else

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) noexcept { return allocation_fails() ? nullptr : counted(__libc_malloc(size)); }

void* calloc(size_t count, size_t size) noexcept {
  return allocation_fails() ? nullptr : counted(__libc_calloc(count, size));
}

void* realloc(void* block, size_t size) noexcept {
  if (block == nullptr) return malloc(size);
  return allocation_fails() ? nullptr : __libc_realloc(block, size);
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = allocation_fails() ? nullptr : counted(__libc_memalign(alignment, size));
  return *block != nullptr ? 0 : ENOMEM;
}

void free(void* block) noexcept {
  if (block != nullptr) count_blocks(-1);
  __libc_free(block);
}
}

#endif
