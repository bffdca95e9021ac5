// Turns a member function of a DAT object into the C function of a dispatch table: the first argument is
// checked as a handle of that type, and the adapter's lock is held.
#pragma once

#include <pthread.h>

#include <functional>
#include <type_traits>

#include "dapl/event/running_agent.h"
#include "dapl/object/handle.h"

namespace dapl {

DAT_RETURN code_of(const std::exception& error) noexcept;
// Logs the exception if it has something to say, and gives its return code.
DAT_RETURN report(const std::exception& error) noexcept;

// The unwinding of a cancelled thread is no std::exception, so it passes through.
template <class Body>
DAT_RETURN catching(Body body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return DAT_SUCCESS;
    } else {
      return body();
    }
  } catch (const std::exception& error) {
    return report(error);
  }
}

// Runs `body`, given the thread's cancel state, with cancellation held off. An asynchronous one acts at any
// instruction of this frame, at the latest its last, and unwinding from there ends the process if the frame
// has anything to clean up. So it is not noexcept, and `body` must do its work in another frame.
template <class Body>
DAT_RETURN shielded(Body body) {
  int type = PTHREAD_CANCEL_DEFERRED;
  int state = PTHREAD_CANCEL_ENABLE;
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  const DAT_RETURN status = body(state);
  pthread_setcancelstate(state, nullptr);
  if (type != PTHREAD_CANCEL_DEFERRED) pthread_setcanceltype(type, nullptr);
  return status;
}

// For a call that takes the lock by itself.
template <class Body>
DAT_RETURN shielded_catching(Body body) {
  return shielded([&](int) __attribute__((noinline)) { return catching(body); });
}

template <auto Function, class T, class... Arguments>
struct CallOn {
  // Posting and polling: nothing but the lock. Every way out is a tail call, so no register is saved here.
  static DAT_RETURN fast(DAT_HANDLE handle, Arguments... arguments) noexcept {
    const uintptr_t owner = Slot::owner_of(handle);
    AdapterLock* const lock = Slot::lock_of(owner, T::kType);
    if (lock == nullptr || !lock->lock_if_uncontended()) [[unlikely]] {
      return unprotected(handle, arguments...);
    }
    const Slot& slot = *static_cast<const Slot*>(handle);
    if (slot.owner.load(std::memory_order_relaxed) != owner) [[unlikely]] {
      return lock->unlock_and_return(kInvalidHandle<T>);
    }
    return run_and_unlock(*static_cast<T*>(slot.object), arguments...);
  }

  [[gnu::flatten, gnu::noinline]] static DAT_RETURN run_and_unlock(T& object,
                                                                   Arguments... arguments) noexcept {
    const DAT_RETURN status = std::invoke(Function, object, arguments...);
    return object.lock().unlock_and_return(status);
  }

  static DAT_RETURN control(DAT_HANDLE handle, Arguments... arguments) {
    return shielded([&](int) { return unprotected(handle, arguments...); });
  }

  // For calls after which no proxy agent for the object may still be running.
  static DAT_RETURN synchronising(DAT_HANDLE handle, Arguments... arguments) {
    return shielded([&](int) {
      const DAT_RETURN status = unprotected(handle, arguments...);
      if (status == DAT_SUCCESS) await_agent_of(handle);
      return status;
    });
  }

  [[gnu::noinline]] static DAT_RETURN unprotected(DAT_HANDLE handle, Arguments... arguments) noexcept(
      std::is_nothrow_invocable_v<decltype(Function), T&, Arguments...>) {
    const LockedSlot locked(handle, T::kType);
    if (!locked) return kInvalidHandle<T>;
    return catching([&] { return std::invoke(Function, locked.as<T>(), arguments...); });
  }
};

template <auto Function, class Result, class T, class... Arguments>
CallOn<Function, T, Arguments...> call_for(Result (T::*)(Arguments...));
template <auto Function, class Result, class T, class... Arguments>
CallOn<Function, T, Arguments...> call_for(Result (*)(T&, Arguments...));

template <auto Function>
using Call = decltype(call_for<Function>(Function));

// A wait, whose function takes the thread's cancel state first and restores it only while asleep.
template <auto Function, class... Arguments>
DAT_RETURN waiting(DAT_HANDLE handle, Arguments... arguments) {
  return shielded([&](int state) { return Call<Function>::unprotected(handle, state, arguments...); });
}

}  // namespace dapl
