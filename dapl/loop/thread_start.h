// Starting a thread inside somebody else's program.
#pragma once

#include <pthread.h>

namespace dapl {

// The thread blocks every signal, has a stack of a modest size whatever `ulimit -s` says, and can preempt its
// creator even under a real-time policy. Throws an Error that names the limit which refused it.
pthread_t start_thread(void* (*run)(void*), void* argument);

}  // namespace dapl
