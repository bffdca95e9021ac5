// Stands between every library in this program and libc, and fails one allocation or system call.
//
// Each such call is a step. Steps are counted on one of two paths, so that their order repeats from run to
// run: the calling thread while it is in the library, or every other thread.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum StepPath { CallersSteps, EventThreadSteps };

// Makes the step with this number fail, counted from 0, and no other.
void fail_step(enum StepPath path, long number);
void fail_no_step(void);
// The function that has been failed since fail_step, or null.
const char* failed_function(void);

// Bracket each call into the library. The test's own steps never fail.
void enter_library(void);
void leave_library(void);

// Whether the allocation being made is to fail.
bool allocation_fails(void);
void count_blocks(long change);
// Allocations less frees.
long live_blocks(void);

#ifdef __cplusplus
}
#endif
