#include "dapl/loop/thread_start.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "dapl/base/error.h"

namespace dapl {
namespace {

// Solvers raise `ulimit -s` to gigabytes, which every thread would reserve. This is the usual default, which
// a proxy agent may count on; the least is what our own handlers need.
constexpr size_t kLargestStack = 8U << 20;
constexpr size_t kSmallestStack = 256U << 10;

int create_with_modest_stack(pthread_t& thread, void* (*run)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t size = 0;
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_setstacksize(&attributes, std::clamp(size, kSmallestStack, kLargestStack));
  const int error = pthread_create(&thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  // The program's thread-local data comes out of the stack, and may not fit.
  return error == EINVAL ? pthread_create(&thread, nullptr, run, argument) : error;
}

// At one real-time priority, a consumer that polls would never let the thread onto its processor. If the
// system refuses a higher one, the thread keeps the creator's.
void outrank_creator(pthread_t thread) {
  sched_param parameters{};
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  if ((policy != SCHED_FIFO && policy != SCHED_RR) || sched_getparam(0, &parameters) != 0) return;
  ++parameters.sched_priority;
  pthread_setschedparam(thread, policy, &parameters);
}

}  // namespace

pthread_t start_thread(void* (*run)(void*), void* argument) {
  // The thread inherits this mask, so no signal can reach it even for a moment.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const int error = create_with_modest_stack(thread, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) throw system_error("pthread_create", error);
  outrank_creator(thread);
  return thread;
}

}  // namespace dapl
