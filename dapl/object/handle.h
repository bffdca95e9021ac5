// A handle is the address of a slot. Slots are never unmapped and are reused late, so a stale or
// wrong-typed handle is recognised instead of followed.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "dapl/base/error.h"
#include "dapl/loop/adapter_lock.h"

namespace dapl {

// What open-query hands out: an adapter that no ordinary call accepts.
inline constexpr DAT_HANDLE_TYPE kQueryHandleType = DAT_HANDLE_TYPE_EXTENSION_BASE;

struct Slot {
  const DAT_PROVIDER* table = nullptr;  // first, because the registry dispatches through it
  // The adapter's lock with the type in its low bits, or 0 when free. Written under that lock; read before
  // taking it, to find it, and again after.
  std::atomic<uintptr_t> owner{0};
  void* object = nullptr;  // guarded by the owner's lock, like `context`
  DAT_CONTEXT context{};
  Slot* next_free = nullptr;

  static constexpr uintptr_t kTypeBits = alignof(AdapterLock) - 1;
  static constexpr uintptr_t tag(DAT_HANDLE_TYPE type) { return static_cast<uintptr_t>(type) + 1; }
  static uintptr_t owner_for(const AdapterLock& lock, DAT_HANDLE_TYPE type) {
    return reinterpret_cast<uintptr_t>(&lock) | tag(type);
  }

  // 0 also for NULL, and for an adapter's small index passed in the place of another handle.
  static uintptr_t owner_of(DAT_HANDLE handle) {
    constexpr uintptr_t kLowestAddress = 0x10000;
    if (reinterpret_cast<uintptr_t>(handle) < kLowestAddress) return 0;
    return static_cast<const Slot*>(handle)->owner.load(std::memory_order_acquire);
  }

  // Null unless `owner` is that of a live handle of this type.
  static AdapterLock* lock_of(uintptr_t owner, DAT_HANDLE_TYPE type) {
    const uintptr_t address = owner - tag(type);
    if (address == 0) __builtin_unreachable();
    return (address & kTypeBits) == 0 ? reinterpret_cast<AdapterLock*>(address) : nullptr;
  }
};
static_assert(Slot::tag(kQueryHandleType) <= Slot::kTypeBits);

// Owns a slot. Make it with the adapter's lock held.
class Handle {
 public:
  Handle(const DAT_PROVIDER& table, const AdapterLock& lock, DAT_HANDLE_TYPE type, void* object);
  ~Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  DAT_HANDLE get() const { return slot_; }
  // From now on calls are refused, though the object lives a little longer.
  void retire() { slot_->owner.store(0, std::memory_order_release); }

 private:
  Slot* slot_;
};

// Borrows a lock from those that are recycled.
struct LockReturner {
  void operator()(AdapterLock* lock) const noexcept;
};
using BorrowedLock = std::unique_ptr<AdapterLock, LockReturner>;
BorrowedLock borrow_lock();

// Holds the lock of a handle's adapter, if the handle is live.
class LockedSlot {
 public:
  explicit LockedSlot(DAT_HANDLE handle) noexcept : slot_(static_cast<Slot*>(handle)) {
    const uintptr_t owner = Slot::owner_of(handle);
    if (owner != 0) acquire(owner);
  }
  LockedSlot(DAT_HANDLE handle, DAT_HANDLE_TYPE type) noexcept : slot_(static_cast<Slot*>(handle)) {
    const uintptr_t owner = Slot::owner_of(handle);
    if (Slot::lock_of(owner, type) != nullptr) acquire(owner);
  }
  ~LockedSlot() {
    if (lock_ != nullptr) lock_->unlock();
  }
  LockedSlot(const LockedSlot&) = delete;
  LockedSlot& operator=(const LockedSlot&) = delete;

  explicit operator bool() const { return lock_ != nullptr; }
  Slot& slot() const { return *slot_; }
  DAT_HANDLE_TYPE type() const { return static_cast<DAT_HANDLE_TYPE>((slot_->owner & Slot::kTypeBits) - 1); }
  template <class T>
  T& as() const {
    return *static_cast<T*>(slot_->object);
  }

 private:
  void acquire(uintptr_t owner) noexcept {
    auto* lock = reinterpret_cast<AdapterLock*>(owner & ~Slot::kTypeBits);
    lock->lock();
    if (slot_->owner.load(std::memory_order_relaxed) == owner) [[likely]] {
      lock_ = lock;
    } else {
      lock->unlock();
    }
  }

  Slot* slot_;
  AdapterLock* lock_ = nullptr;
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
