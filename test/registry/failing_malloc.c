/* Preloaded: malloc fails once allocations_left has counted down to 0. A negative count never does. */
#include <errno.h>
#include <stddef.h>

void* __libc_malloc(size_t size);

long allocations_left = -1;

void* malloc(size_t size) {
  if (allocations_left == 0) {
    errno = ENOMEM;
    return NULL;
  }
  if (allocations_left > 0) --allocations_left;
  return __libc_malloc(size);
}
