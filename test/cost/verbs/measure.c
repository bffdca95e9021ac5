#include "test/cost/verbs/measure.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

enum { SAMPLES = 1 << 16, DURATION_NS = 150000000 };

static struct {
  const char* name;
  int operations;
} counted;

double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static int by_value(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

double second_percentile(double* samples, int count) {
  CHECK(count > 0);
  qsort(samples, count, sizeof *samples, by_value);
  return samples[count / 50];
}

void count_instead(const char* name, int operations) {
  counted.name = name;
  counted.operations = operations;
}

/* The first batches bind symbols and fill caches of freed objects. */
static void count_batches(Batch* batch, struct traffic traffic) {
  int made = 0;
  /* A lock is biased after 65,536 posts or dequeues, and the rows of those use up to 8 locks. They are the
   * rows with large batches; the others need only their caches filled. */
  const int each = batch(&traffic);
  for (int i = 0; i < (each >= 512 ? (8 << 16) / each : 3); i++) batch(&traffic);
  CALLGRIND_START_INSTRUMENTATION;
  while (made < counted.operations) made += batch(&traffic);
  CALLGRIND_DUMP_STATS_AT(counted.name);
  CHECK(made == counted.operations);
  _exit(0);
}

double measure_on(clockid_t clock, Batch* batch, struct traffic traffic) {
  if (counted.name) count_batches(batch, traffic);
  double* samples = pages(SAMPLES * sizeof *samples);
  int count = 0;
  for (const double end = now(CLOCK_MONOTONIC) + DURATION_NS; count < 30 || now(CLOCK_MONOTONIC) < end;) {
    const double start = now(clock);
    const int operations = batch(&traffic);
    samples[count++ % SAMPLES] = (now(clock) - start) / operations;
  }
  return second_percentile(samples, count < SAMPLES ? count : SAMPLES);
}

double measure(Batch* batch, struct traffic traffic) { return measure_on(CLOCK_MONOTONIC, batch, traffic); }

void pin(int nth) {
  static cpu_set_t permitted;
  cpu_set_t one;
  if (CPU_COUNT(&permitted) == 0) CHECK(sched_getaffinity(0, sizeof permitted, &permitted) == 0);
  CHECK(nth < CPU_COUNT(&permitted));
  int cpu = 0;
  while (!CPU_ISSET(cpu, &permitted) || nth-- > 0) cpu++;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

double heap_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

double resident_bytes(void) {
  long total, resident, shared;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%ld %ld %ld", &total, &resident, &shared) == 3);
  fclose(file);
  return (double)(resident - shared) * getpagesize();
}

static void* sleep_for_ever(void* unused) {
  while (pause()) {
  }
  return unused;
}

void start_idle_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, sleep_for_ever, NULL) == 0);
}
