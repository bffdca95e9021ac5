// Turns a member function of a DAT object into the C function of a dispatch table: the first argument is
// checked as a handle of that type, and the lock that the function needs is held.
#pragma once

#include <pthread.h>

#include <functional>
#include <type_traits>

#include "dapl/event/proxy_agent.h"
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
DAT_RETURN no_cancel(Body body) {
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
DAT_RETURN no_cancel_catching(Body body) {
  return no_cancel([&](int) __attribute__((noinline)) { return catching(body); });
}

// Inlines all that a function calls. With assertions and sanitizers, that would take minutes to compile.
#ifdef NDEBUG
#define DAPL_FLATTEN [[gnu::flatten]]
#else
#define DAPL_FLATTEN
#endif

template <auto Function, class T, class... Arguments>
struct CallOn {
  using Side = LockedSlot::Side;

  // A post or a dequeue: nothing but the lane's lock. The registry has just read the table from this handle,
  // so it is an address, and its lane has a lock even if the handle is stale.
  //
  // Whoever retires, suspends or moves an object holds its lock, which ends a bias. So where enter()
  // succeeds, the tag and the lane need no second look, for as long as a stale handle is recognised at all.
  DAPL_FLATTEN static DAT_RETURN transfer(DAT_HANDLE handle, Arguments... arguments) noexcept {
    const Slot& slot = *static_cast<const Slot*>(handle);
    if (slot.tag.load(std::memory_order_acquire) != Slot::tag_of(T::kType)) [[unlikely]] {
      return unbiased_transfer(handle, arguments...);
    }
    Lock& lock = *slot.lane.lock();
    BiasOwner& owner = lock.bias();
    if (!lock.enter(owner)) [[unlikely]] {
      return unbiased_transfer(handle, arguments...);
    }
    const DAT_RETURN status = invoke(slot, arguments...);
    lock.leave(owner);
    return status;
  }

  [[gnu::noinline]] DAPL_FLATTEN static DAT_RETURN unbiased_transfer(DAT_HANDLE handle,
                                                                     Arguments... arguments) noexcept {
    const Slot& slot = *static_cast<const Slot*>(handle);
    Lock* const lock = slot.lane.lock();
    if (lock->try_lock()) [[likely]] {
      if (slot.tag.load(std::memory_order_acquire) == Slot::tag_of(T::kType) && slot.lane.lock() == lock)
          [[likely]] {
        const DAT_RETURN status = invoke(slot, arguments...);
        lock->unlock_or_bias();
        return status;
      }
      lock->unlock();
    }
    return locked<Side::Lane>(handle, arguments...);
  }

  static auto invoke(const Slot& slot, Arguments... arguments) {
    T& object = *static_cast<T*>(slot.object);
    if constexpr (std::is_invocable_v<decltype(Function), T&, Arguments...>) {
      return std::invoke(Function, object, arguments...);
    } else {
      return std::invoke(Function, object, slot.shortcuts, arguments...);
    }
  }

  static DAT_RETURN on_lane(DAT_HANDLE handle, Arguments... arguments) {
    return no_cancel([&](int) { return locked<Side::Lane>(handle, arguments...); });
  }

  static DAT_RETURN control(DAT_HANDLE handle, Arguments... arguments) {
    return no_cancel([&](int) { return locked<Side::Control>(handle, arguments...); });
  }

  // A control call after which no proxy agent for the object may still be running.
  static DAT_RETURN synchronising(DAT_HANDLE handle, Arguments... arguments) {
    return no_cancel([&](int) {
      const DAT_RETURN status = locked<Side::Control>(handle, arguments...);
      if (status == DAT_SUCCESS) await_agent_of(handle);
      return status;
    });
  }

  template <Side kSide>
  [[gnu::noinline]] static DAT_RETURN locked(DAT_HANDLE handle, Arguments... arguments) noexcept {
    const LockedSlot slot(handle, kSide, T::kType);
    if (!slot) return kInvalidHandle<T>;
    return catching([&] { return invoke(slot.slot(), arguments...); });
  }
};

template <auto Function, class Result, class T, class... Arguments>
CallOn<Function, T, Arguments...> call_for(Result (T::*)(Arguments...));
template <auto Function, class Result, class T, class... Arguments>
CallOn<Function, T, Arguments...> call_for(Result (T::*)(const Shortcuts&, Arguments...));
template <auto Function, class Result, class T, class... Arguments>
CallOn<Function, T, Arguments...> call_for(Result (*)(T&, Arguments...));

template <auto Function>
using Call = decltype(call_for<Function>(Function));

// T::wait, which is given the lane's Guard and the thread's cancel state. It releases the one and restores
// the other while it sleeps.
template <class T, class... Arguments>
DAT_RETURN waiting(DAT_HANDLE handle, Arguments... arguments) {
  return no_cancel([&](int cancel_state) __attribute__((noinline)) {
    LockedSlot slot(handle, LockedSlot::Side::Lane, T::kType);
    if (!slot) return kInvalidHandle<T>;
    return catching([&] { return slot.as<T>().wait(slot.guard(), cancel_state, arguments...); });
  });
}

}  // namespace dapl
