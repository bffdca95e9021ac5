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
  // Posting and polling: nothing but the lock. The registry has just read the table from this handle, so it
  // is an address.
  //
  // `Usual` changes no result. Where it holds, the compiler can drop the function's rare turns, and with them
  // most of its stack frame; all other cases go to a second copy.
  template <auto Usual = nullptr>
  [[gnu::flatten]] static DAT_RETURN fast(DAT_HANDLE handle, Arguments... arguments) noexcept {
    const Slot& slot = *static_cast<const Slot*>(handle);
    const uintptr_t owner = slot.owner.load(std::memory_order_acquire);
    AdapterLock* const lock = Slot::lock_of(owner, T::kType);
    if (lock == nullptr || !lock->try_lock()) [[unlikely]] {
      return contended(handle, arguments...);
    }
    if (slot.owner.load(std::memory_order_relaxed) != owner) [[unlikely]] {
      return lock->unlock_and_return(kInvalidHandle<T>);
    }
    T& object = *static_cast<T*>(slot.object);
    if constexpr (!std::is_null_pointer_v<decltype(Usual)>) {
      if (!std::invoke(Usual, object, arguments...)) [[unlikely]] {
        return run_unusual(object, arguments...);
      }
    }
    return run_and_unlock(object, arguments...);
  }

  [[gnu::cold, gnu::noinline]] static DAT_RETURN contended(DAT_HANDLE handle,
                                                           Arguments... arguments) noexcept {
    return unprotected(handle, arguments...);
  }

  static DAT_RETURN run_and_unlock(T& object, Arguments... arguments) noexcept {
    const DAT_RETURN status = std::invoke(Function, object, arguments...);
    // A way out of its own, on which the result is a constant.
    if (status == DAT_SUCCESS) return object.lock().unlock_and_return(DAT_SUCCESS);
    return object.lock().unlock_and_return(status);
  }

  [[gnu::flatten, gnu::noinline]] static DAT_RETURN run_unusual(T& object, Arguments... arguments) noexcept {
    return run_and_unlock(object, arguments...);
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
