// A handle is the address of a slot. Slots are never unmapped and are reused late, so a stale or
// wrong-typed handle is recognised instead of followed.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "dapl/base/error.h"
#include "dapl/loop/lane.h"

namespace dapl {

// What open-query hands out: an adapter that no ordinary call accepts.
inline constexpr DAT_HANDLE_TYPE kQueryHandleType = DAT_HANDLE_TYPE_EXTENSION_BASE;

// A post or a dequeue would follow a chain of pointers from its handle down to the driver, and wait for each
// in turn. Among many endpoints each is a cache miss. These copies let it fetch them all at once.
struct Shortcuts {
  void* device = nullptr;  // an endpoint's QueuePair, or an EVD's CompletionQueue
  void* driver = nullptr;  // the driver_object() of that
};

// A call reads `tag`, takes one of the two locks, and reads `tag` and that Lane again. An object is retired
// with both locks held, so if neither has changed, the object lives until the call lets go. A call on a
// biased lock can skip the second reading: see CallOn::transfer().
//
// It is aligned so that all which a post reads lies in one cache line.
struct alignas(64) Slot {
  static constexpr uint32_t kFree = 0;
  // Added to the tag while a control call rebuilds the object. Calls on its lane wait for that one to end.
  static constexpr uint32_t kSuspended = 0x100;
  static constexpr uint32_t tag_of(DAT_HANDLE_TYPE type) { return static_cast<uint32_t>(type) + 1; }

  // kFree also for NULL, and for an adapter's small index passed in the place of another handle.
  static uint32_t live_tag(DAT_HANDLE handle) {
    constexpr uintptr_t kLowestAddress = 0x10000;
    if (reinterpret_cast<uintptr_t>(handle) < kLowestAddress) return kFree;
    return static_cast<const Slot*>(handle)->tag.load(std::memory_order_acquire) & ~kSuspended;
  }

  const DAT_PROVIDER* table = nullptr;  // first, because the registry dispatches through it
  std::atomic<uint32_t> tag{kFree};
  void* object = nullptr;
  Lane lane;            // the control lock again, for an object that transfers do not touch
  Shortcuts shortcuts;  // guarded by `lane`, once the consumer has the handle
  Lane control;
  DAT_CONTEXT context{};  // guarded by `lane`
  Slot* next_free = nullptr;
};

// Owns a slot. Make and destroy it with the control lock held.
class Handle {
 public:
  // Endpoints, EVDs, CNOs and SRQs begin in `lane`, or else in a lane of their own.
  Handle(const DAT_PROVIDER& table, const Lane& control, DAT_HANDLE_TYPE type, void* object,
         const Lane* lane = nullptr);
  ~Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  DAT_HANDLE get() const { return slot_; }
  Slot& slot() const { return *slot_; }
  // From now on calls are refused, though the object lives a little longer. Hold no lane.
  void retire() noexcept;

 private:
  Slot* slot_;
};

// Holds one of a handle's two locks, if the handle is live.
class LockedSlot {
 public:
  enum class Side { Control, Lane };

  LockedSlot(DAT_HANDLE handle, Side side) noexcept { acquire(handle, side, Slot::live_tag(handle)); }
  LockedSlot(DAT_HANDLE handle, Side side, DAT_HANDLE_TYPE type) noexcept {
    if (Slot::live_tag(handle) == Slot::tag_of(type)) acquire(handle, side, Slot::tag_of(type));
  }

  explicit operator bool() const { return guard_.has_value(); }
  Guard& guard() { return *guard_; }
  Slot& slot() const { return *slot_; }
  DAT_HANDLE_TYPE type() const { return static_cast<DAT_HANDLE_TYPE>(slot_->tag - 1); }
  template <class T>
  T& as() const {
    return *static_cast<T*>(slot_->object);
  }

 private:
  void acquire(DAT_HANDLE handle, Side side, uint32_t tag) noexcept;

  Slot* slot_ = nullptr;
  std::optional<Guard> guard_;
};

// The subtype of DAT_INVALID_HANDLE for a call's first argument, as the registry gives it for a null one.
constexpr DAT_RETURN_SUBTYPE invalid_handle_subtype(DAT_HANDLE_TYPE type) {
  switch (type) {
    case DAT_HANDLE_TYPE_CR: return DAT_INVALID_HANDLE_CR;
    case DAT_HANDLE_TYPE_EP: return DAT_INVALID_HANDLE_EP;
    case DAT_HANDLE_TYPE_LMR: return DAT_INVALID_HANDLE_LMR;
    case DAT_HANDLE_TYPE_PSP: return DAT_INVALID_HANDLE_PSP;
    case DAT_HANDLE_TYPE_PZ: return DAT_INVALID_HANDLE_PZ;
    case DAT_HANDLE_TYPE_RMR: return DAT_INVALID_HANDLE_RMR;
    case DAT_HANDLE_TYPE_RSP: return DAT_INVALID_HANDLE_RSP;
    case DAT_HANDLE_TYPE_CNO: return DAT_INVALID_HANDLE_CNO;
    case DAT_HANDLE_TYPE_SRQ: return DAT_INVALID_HANDLE_SRQ;
    case DAT_HANDLE_TYPE_CSP: return DAT_INVALID_HANDLE_CSP;
    case DAT_HANDLE_TYPE_EVD: return DAT_INVALID_HANDLE_EVD_REQUEST;
    default: return DAT_INVALID_HANDLE_IA;
  }
}

template <class T>
inline constexpr DAT_RETURN kInvalidHandle = failure(DAT_INVALID_HANDLE, invalid_handle_subtype(T::kType));

}  // namespace dapl
