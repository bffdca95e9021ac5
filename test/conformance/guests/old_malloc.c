/* Replaces malloc and munmap for a whole process as MVAPICH2 does: with memalign and posix_memalign, but
 * without aligned_alloc. Its free aborts on memory from any other allocator. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

static const uint64_t kMark = 0x6f6c646d616c6c63;

struct header {
  void* block;
  size_t size;
  uint64_t mark;
};

enum { kHeaderRoom = 32 };

static struct header* header_of(void* memory) {
  struct header* header = (struct header*)memory - 1;
  if (header->mark != kMark) abort();
  return header;
}

void* memalign(size_t alignment, size_t size) {
  const size_t room = alignment > kHeaderRoom ? alignment : kHeaderRoom;
  char* block = size > SIZE_MAX - room ? NULL : __libc_memalign(room, room + size);
  if (block == NULL) return NULL;
  ((struct header*)(block + room))[-1] = (struct header){block, size, kMark};
  return block + room;
}

int posix_memalign(void** memory, size_t alignment, size_t size) {
  *memory = memalign(alignment, size);
  return *memory != NULL ? 0 : ENOMEM;
}

void* malloc(size_t size) { return memalign(1, size); }

void* calloc(size_t count, size_t size) {
  size_t total = 0;
  void* memory = __builtin_mul_overflow(count, size, &total) ? NULL : memalign(1, total);
  return memory != NULL ? memset(memory, 0, total) : NULL;
}

void free(void* memory) {
  if (memory == NULL) return;
  struct header* header = header_of(memory);
  header->mark = 0;
  __libc_free(header->block);
}

void* realloc(void* memory, size_t size) {
  void* moved = memalign(1, size);
  if (moved == NULL || memory == NULL) return moved;
  const size_t old_size = header_of(memory)->size;
  memcpy(moved, memory, old_size < size ? old_size : size);
  free(memory);
  return moved;
}

/* A registration cache notes each range that goes, so this locks and allocates on whichever thread calls it.
 */
int munmap(void* start, size_t size) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static void* note;
  pthread_mutex_lock(&lock);
  free(note);
  note = malloc(sizeof start + sizeof size);
  pthread_mutex_unlock(&lock);
  return (int)syscall(SYS_munmap, start, size);
}
