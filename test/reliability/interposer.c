// The system-call half of the interposer, and its counting. Includes no header that declares those calls,
// because each is defined with one signature: up to seven words in, one out.
#define _GNU_SOURCE
#include "test/reliability/interposer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_SEQ_CST)

// Where the calling thread is. Any other thread is the library's own.
static __thread enum { InEventThread, InTest, InLibrary } place;

static long steps_left[2] = {-1, -1};  // By path; negative when none is to fail.
static const char* failed;
static long blocks;

void fail_step(enum StepPath path, long number) {
  place = InTest;
  STORE(failed, NULL);
  STORE(steps_left[path], number);
}

void fail_no_step(void) {
  STORE(steps_left[CallersSteps], -1);
  STORE(steps_left[EventThreadSteps], -1);
}

const char* failed_function(void) { return LOAD(failed); }
void enter_library(void) { place = InLibrary; }
void leave_library(void) { place = InTest; }
void count_blocks(long change) { __atomic_add_fetch(&blocks, change, __ATOMIC_RELAXED); }
long live_blocks(void) { return LOAD(blocks); }

static bool step_fails(const char* function, int error) {
  long* left = &steps_left[place == InLibrary ? CallersSteps : EventThreadSteps];
  if (place == InTest || __atomic_sub_fetch(left, 1, __ATOMIC_SEQ_CST) != -1) return false;
  STORE(failed, function);
  errno = error;
  return true;
}

bool allocation_fails(void) { return step_fails("malloc", ENOMEM); }

typedef long (*Function)(long, long, long, long, long, long, long);

// Defines `name`, which gives `result` with `error` if `condition` holds and its turn has come.
#define INTERPOSE(name, condition, error, result)                                                \
  long interposed_##name(long a, long b, long c, long d, long e, long f, long g) __asm__(#name); \
  long interposed_##name(long a, long b, long c, long d, long e, long f, long g) {               \
    static Function next;                                                                        \
    if ((condition) && step_fails(#name, error)) return result;                                  \
    if (LOAD(next) == NULL) STORE(next, (Function)dlsym(RTLD_NEXT, #name));                      \
    return LOAD(next)(a, b, c, d, e, f, g);                                                      \
  }
#define FALLIBLE(name, error) INTERPOSE(name, true, error, -1)

// Each with an error that a kernel short of resources gives. Absent are the calls that it does not refuse
// when their arguments are right: close, munmap, futex, and changing or removing an epoll entry.
FALLIBLE(accept4, EMFILE)
FALLIBLE(bind, ENOMEM)
FALLIBLE(connect, ENOBUFS)
FALLIBLE(epoll_create1, EMFILE)
FALLIBLE(eventfd, EMFILE)
FALLIBLE(fcntl, ENOMEM)
FALLIBLE(fcntl64, ENOMEM)
FALLIBLE(fstat, ENOMEM)
FALLIBLE(ftruncate, ENOSPC)
FALLIBLE(ftruncate64, ENOSPC)
FALLIBLE(fstat64, ENOMEM)
FALLIBLE(getifaddrs, ENOMEM)
FALLIBLE(getpeername, ENOBUFS)
FALLIBLE(getsockname, ENOBUFS)
FALLIBLE(getsockopt, ENOBUFS)

FALLIBLE(listen, ENOMEM)
FALLIBLE(madvise, ENOMEM)
FALLIBLE(memfd_create, EMFILE)
FALLIBLE(mmap, ENOMEM)
FALLIBLE(mmap64, ENOMEM)
FALLIBLE(msync, ENOMEM)
FALLIBLE(open, EMFILE)
FALLIBLE(open64, EMFILE)
FALLIBLE(ppoll, ENOMEM)
FALLIBLE(readlink, ENOMEM)
FALLIBLE(recv, ENOMEM)
FALLIBLE(recvmsg, ENOMEM)
FALLIBLE(send, ENOBUFS)
FALLIBLE(sendmsg, ENOBUFS)
FALLIBLE(sendto, ENOBUFS)
FALLIBLE(setsockopt, ENOMEM)
FALLIBLE(socket, EMFILE)
FALLIBLE(stat, ENOMEM)
FALLIBLE(stat64, ENOMEM)
FALLIBLE(timerfd_create, EMFILE)
INTERPOSE(epoll_ctl, (int)b == 1 /* EPOLL_CTL_ADD */, ENOSPC, -1)
INTERPOSE(pthread_create, true, EAGAIN, EAGAIN)
// The commands of libibverbs (ioctl type 0x1b) and of librdmacm (writes) fail in turn in test/verbs.
INTERPOSE(ioctl, (b >> 8 & 0xff) != 0x1b, ENOMEM, -1)

// What the software provider calls by number, so as not to be a cancellation point.
static bool moves_data(long number) {
  return number == SYS_sendto || number == SYS_sendmsg || number == SYS_recvfrom || number == SYS_recvmsg ||
         number == SYS_ppoll || number == SYS_getrandom;
}
INTERPOSE(syscall, moves_data(a), ENOMEM, -1)
