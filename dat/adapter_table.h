// Consumers know an adapter by a small index; its provider knows it by a pointer. This table joins the two.
// It takes no lock, because providers consult it from their event threads and under their own locks.
#pragma once

#include <dat2/dat_registry.h>

#include <atomic>
#include <cstdint>

namespace dat {

struct Entry;

// No object lies this low in memory, so such a handle is null, an adapter's index, or a mistake.
inline bool is_small_integer(DAT_HANDLE handle) { return reinterpret_cast<uintptr_t>(handle) < 0x10000; }

class AdapterSlot {
 public:
  // The lowest free slot, or null. It stays invisible until publish.
  static AdapterSlot* reserve();
  // The slot of an open adapter, by the consumer's handle, the provider's pointer or its entry; else null.
  static AdapterSlot* by_handle(DAT_IA_HANDLE handle);
  static AdapterSlot* by_object(DAT_IA_HANDLE object);
  static AdapterSlot* by_entry(const Entry* entry);

  void publish(DAT_IA_HANDLE object, Entry* entry);
  void release();

  // Only one thread at a time may ask the provider to close an adapter.
  bool begin_close();
  void abandon_close() { state_ = State::Open; }

  DAT_IA_HANDLE handle() const;
  DAT_IA_HANDLE object() const { return object_; }
  Entry* entry() const { return entry_; }

 private:
  enum class State { Free, Reserved, Open, Closing };

  std::atomic<State> state_ = State::Free;
  std::atomic<DAT_IA_HANDLE> object_ = nullptr;
  std::atomic<Entry*> entry_ = nullptr;
};

// The provider's pointer for a consumer's handle, or null.
inline DAT_IA_HANDLE adapter_object(DAT_IA_HANDLE handle) {
  const AdapterSlot* slot = AdapterSlot::by_handle(handle);
  return slot ? slot->object() : nullptr;
}

// The same for calls that take a handle of any kind.
inline DAT_HANDLE any_object(DAT_HANDLE handle) {
  return is_small_integer(handle) ? adapter_object(handle) : handle;
}

}  // namespace dat
