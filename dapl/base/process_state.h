#pragma once

#include <pthread.h>

#include <mutex>
#include <new>

namespace dapl {

// The provider library's one instance of State, behind a mutex that is a leaf in the lock order.
//
// It is never destroyed, because the event thread may still run while the process exits. The mutex is
// held across fork, and the child calls State::forget_parent().
template <class State>
class ProcessState {
 public:
  ProcessState() : hold_(instance().mutex) {}
  State* operator->() const { return &instance().state; }
  State& operator*() const { return instance().state; }
  std::unique_lock<std::mutex>& hold() { return hold_; }

  template <class Function>
  void unlocked(Function function) {
    hold_.unlock();
    function();
    hold_.lock();
  }

 private:
  struct Instance {
    std::mutex mutex;
    State state;
  };

  static Instance& instance() {
    alignas(Instance) static unsigned char storage[sizeof(Instance)];
    static Instance* const made = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] {
                       instance().state.forget_parent();
                       instance().mutex.unlock();
                     });
      return new (storage) Instance;
    }();
    return *made;
  }

  std::unique_lock<std::mutex> hold_;
};

}  // namespace dapl
