#include "test/support/background_call.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <utility>

#include "test/support/process.h"
#include "test/support/timing.h"

namespace support {
namespace {

bool is_asleep(pid_t thread) {
  try {
    return thread != 0 && task_state(thread) == 'S';
  } catch (const std::exception&) {
    return false;  // It has just ended.
  }
}

}  // namespace

BackgroundCall::BackgroundCall(std::function<DAT_RETURN()> call) : call_(std::move(call)) {
  if (pthread_create(&thread_, nullptr, run, this) != 0) fail("cannot start a thread");
  // A single sighting could be of a wait for a lock, on the way in.
  constexpr int kSightings = 10;
  int sightings = 0;
  eventually([&] {
    sightings = is_asleep(id_) ? sightings + 1 : 0;
    return returned_ || sightings == kSightings;
  });
}

BackgroundCall::~BackgroundCall() {
  if (!joined_) cancel();
}

void* BackgroundCall::run(void* self) {
  auto& background = *static_cast<BackgroundCall*>(self);
  background.id_ = gettid();
  background.result_ = background.call_();
  background.returned_ = true;
  return nullptr;
}

DAT_RETURN BackgroundCall::result(Where where) const {
  if (!eventually([this] { return has_returned(); })) fail("the call does not return", where);
  return result_;
}

void BackgroundCall::signal(int number) const { pthread_kill(thread_, number); }

bool BackgroundCall::cancel() {
  if (!returned_) pthread_cancel(thread_);
  void* outcome = nullptr;
  pthread_join(thread_, &outcome);
  joined_ = true;
  return outcome == PTHREAD_CANCELED;
}

Worker::Worker(std::function<void()> work)
    : thread_([task = std::move(work)] {
        try {
          task();
        } catch (const std::exception& error) {
          ADD_FAILURE() << error.what();
        }
      }) {}

void Worker::join() {
  if (thread_.joinable()) thread_.join();
}

}  // namespace support
