#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <thread>

#include "test/support/check.h"

namespace support {

// A blocking DAT call on a thread of its own. The destructor cancels a call that has not returned.
class BackgroundCall {
 public:
  // Returns once the thread sleeps, or the call is over. The call must not throw.
  explicit BackgroundCall(std::function<DAT_RETURN()> call);
  BackgroundCall(const BackgroundCall&) = delete;
  BackgroundCall& operator=(const BackgroundCall&) = delete;
  ~BackgroundCall();

  bool has_returned() const { return returned_; }
  // Waits for the call to return.
  DAT_RETURN result(Where where = Where()) const;
  void signal(int number) const;
  // Whether the thread ended by this cancellation.
  bool cancel();

 private:
  static void* run(void* self);

  std::function<DAT_RETURN()> call_;
  pthread_t thread_{};
  bool joined_ = false;
  std::atomic<pid_t> id_ = 0;
  DAT_RETURN result_ = DAT_SUCCESS;  // Published by returned_.
  std::atomic<bool> returned_ = false;
};

// Runs part of a test on another thread, where an exception fails the test. The destructor joins it.
class Worker {
 public:
  explicit Worker(std::function<void()> work);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { join(); }

  void join();

 private:
  std::thread thread_;
};

// A thread inside dat_evd_wait.
class EvdWaiter {
 public:
  explicit EvdWaiter(DAT_EVD_HANDLE evd, DAT_COUNT threshold = 1, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE)
      : call([=, this] { return dat_evd_wait(evd, timeout, threshold, &event, &remaining); }) {}

  DAT_EVENT event{};
  DAT_COUNT remaining = -1;
  BackgroundCall call;
};

}  // namespace support
