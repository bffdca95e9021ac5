/* A wall clock that steps an hour forward each time it is read. */
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static long steps;

int clock_gettime(clockid_t clock, struct timespec* time) {
  const long result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
    time->tv_sec += 3600 * __atomic_add_fetch(&steps, 1, __ATOMIC_RELAXED);
  }
  return (int)result;
}

/* Under another name, because the type of the second parameter differs between versions of glibc. */
int stepped_gettimeofday(struct timeval*, void*) __asm__("gettimeofday");
int stepped_gettimeofday(struct timeval* time, void* zone) {
  (void)zone;
  struct timespec now;
  const int result = clock_gettime(CLOCK_REALTIME, &now);
  *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  return result;
}
