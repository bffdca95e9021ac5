/* The device's memory. It does not come from malloc, so the heap holds only what the caller put there. */
#include <sys/mman.h>

#include "test/cost/verbs/null_device/objects.h"

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
  size_t size;
  void* first;
} spare[64];
static char *pool, *pool_end;

/* An odd number of lines, so that like objects fall into different cache sets. */
static size_t padded(size_t size) { return ((size + LINE - 1) / LINE | 1) * LINE; }

static void** spare_list(size_t size) {
  for (size_t i = 0; i < sizeof spare / sizeof *spare; i++) {
    if (spare[i].size == 0) spare[i].size = size;
    if (spare[i].size == size) return &spare[i].first;
  }
  abort();
}

void* allocate(size_t size) {
  size = padded(size);
  pthread_mutex_lock(&pool_mutex);
  void **list = spare_list(size), *block = *list;
  if (block) {
    *list = *(void**)block;
  } else {
    if ((size_t)(pool_end - pool) < size) {
      size_t more = size + (16 << 20);
      pool = mmap(NULL, more, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pool == MAP_FAILED) abort();
      pool_end = pool + more;
    }
    block = pool;
    pool += size;
  }
  pthread_mutex_unlock(&pool_mutex);
  return block;
}

void release(void* block, size_t size) {
  pthread_mutex_lock(&pool_mutex);
  void** list = spare_list(padded(size));
  *(void**)block = *list;
  *list = block;
  pthread_mutex_unlock(&pool_mutex);
}
