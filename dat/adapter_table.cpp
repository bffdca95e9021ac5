#include "dat/adapter_table.h"

#include <algorithm>

namespace dat {
namespace {

// Fixed, so that readers need no lock; pages that are never reached cost nothing. Slot n has handle n + 1.
constexpr size_t kMaxOpenAdapters = 4096;
constinit AdapterSlot slots[kMaxOpenAdapters];
constinit std::atomic<size_t> slots_ever_used = 0;

template <class Predicate>
AdapterSlot* find_slot(Predicate predicate) {
  AdapterSlot* end = slots + slots_ever_used;
  AdapterSlot* found = std::find_if(slots, end, predicate);
  return found == end ? nullptr : found;
}

}  // namespace

AdapterSlot* AdapterSlot::reserve() {
  for (size_t i = 0; i < kMaxOpenAdapters; ++i) {
    State expected = State::Free;
    if (!slots[i].state_.compare_exchange_strong(expected, State::Reserved)) continue;
    size_t used = slots_ever_used;
    while (used <= i && !slots_ever_used.compare_exchange_weak(used, i + 1)) {
    }
    return &slots[i];
  }
  return nullptr;
}

AdapterSlot* AdapterSlot::by_handle(DAT_IA_HANDLE handle) {
  const uintptr_t index = reinterpret_cast<uintptr_t>(handle) - 1;
  return index < kMaxOpenAdapters && slots[index].object() ? &slots[index] : nullptr;
}

AdapterSlot* AdapterSlot::by_object(DAT_IA_HANDLE object) {
  return find_slot([&](const AdapterSlot& slot) { return slot.object() == object; });
}

AdapterSlot* AdapterSlot::by_entry(const Entry* entry) {
  return find_slot(
      [&](const AdapterSlot& slot) { return slot.state_ == State::Open && slot.entry() == entry; });
}

void AdapterSlot::publish(DAT_IA_HANDLE object, Entry* entry) {
  entry_ = entry;
  object_ = object;
  state_ = State::Open;
}

void AdapterSlot::release() {
  object_ = nullptr;
  entry_ = nullptr;
  state_ = State::Free;
}

bool AdapterSlot::begin_close() {
  State expected = State::Open;
  return state_.compare_exchange_strong(expected, State::Closing);
}

DAT_IA_HANDLE AdapterSlot::handle() const { return DAT_UL_TO_IA_HANDLE(this - slots + 1); }

}  // namespace dat
