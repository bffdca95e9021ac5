#pragma once

#include <time.h>

#include "test/cost/verbs/ends.h"

/* Makes a few operations, and gives their number. */
typedef int Batch(struct traffic*);

/* Has measure() make this many operations for callgrind to count under `name`, in place of timing them. */
void count_instead(const char* name, int operations);

/* Nanoseconds for an operation: the second percentile of many short batches, which leaves out those that were
 * preempted or shared their core.
 */
double measure(Batch* batch, struct traffic traffic);
double measure_on(clockid_t clock, Batch* batch, struct traffic traffic);

double now(clockid_t clock);
double second_percentile(double* samples, int count);
/* Keeps this thread, and those that it starts, on the nth processor that the process may use. */
void pin(int nth);
/* glibc leaves out its atomic instructions while a process has one thread. An MPI process has more. */
void start_idle_thread(void);
double heap_bytes(void);
double resident_bytes(void);
