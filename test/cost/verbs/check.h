#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) (__builtin_expect(!(condition), 0) ? fail(__FILE__, __LINE__, #condition) : (void)0)

static inline __attribute__((cold, noreturn)) void fail(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  _exit(1);
}

/* Zeroed, and not on the heap, which one row measures. */
static inline void* pages(size_t size) {
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}
