#include "dapl/object/handle.h"

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "dapl/base/process_state.h"

namespace dapl {
namespace {

// A freed slot waits behind at least this many others before it is used again.
constexpr size_t kQuarantine = 2048;

struct SlotTable {
  // Room for more than the quarantine, so that a program with few objects allocates once. A slot is
  // constructed when it is first needed, so the rest costs no pages.
  static constexpr size_t kChunkSlots = 2 * kQuarantine;

  std::vector<std::span<Slot>> chunks;  // the part of each that is in use; never freed
  Slot* oldest_free = nullptr;
  Slot* newest_free = nullptr;
  size_t free_count = 0;

  Slot* take() {
    if (free_count > kQuarantine) {
      --free_count;
      return std::exchange(oldest_free, oldest_free->next_free);
    }
    if (chunks.empty() || chunks.back().size() == kChunkSlots) {
      chunks.reserve(chunks.size() + 1);
      chunks.emplace_back(CacheAlignedAllocator<Slot>().allocate(kChunkSlots), size_t{0});
    }
    chunks.back() = {chunks.back().data(), chunks.back().size() + 1};
    return new (&chunks.back().back()) Slot;
  }

  void give_back(Slot* slot) {
    (free_count++ == 0 ? oldest_free : newest_free->next_free) = slot;
    newest_free = slot;
  }

  // A child has no event thread and none of the descriptors, so it must not use its parent's objects.
  void forget_parent() {
    for (const std::span<Slot> chunk : chunks) {
      for (Slot& slot : chunk) slot.tag = Slot::kFree;
    }
  }
};

bool takes_part_in_transfers(DAT_HANDLE_TYPE type) {
  return type == DAT_HANDLE_TYPE_EP || type == DAT_HANDLE_TYPE_EVD || type == DAT_HANDLE_TYPE_CNO ||
         type == DAT_HANDLE_TYPE_SRQ;
}

}  // namespace

Handle::Handle(const DAT_PROVIDER& table, const Lane& control, DAT_HANDLE_TYPE type, void* object,
               const Lane* lane) {
  std::optional<Lane> own;
  if (lane == nullptr) lane = takes_part_in_transfers(type) ? &own.emplace(Lane::Kind::Transfer) : &control;
  slot_ = ProcessState<SlotTable>()->take();
  slot_->table = &table;
  slot_->object = object;
  slot_->context = {};
  slot_->lane.join(*lane);
  slot_->control.join(control);
  slot_->tag.store(Slot::tag_of(type), std::memory_order_release);
}

Handle::~Handle() {
  retire();
  slot_->lane.leave();
  slot_->control.leave();
  ProcessState<SlotTable>()->give_back(slot_);
}

void Handle::retire() noexcept {
  assert(slot_->control.held());
  if (slot_->tag == Slot::kFree) return;
  std::optional<Guard> guard;
  if (slot_->lane.lock() != slot_->control.lock()) guard.emplace(slot_->lane);
  slot_->tag.store(Slot::kFree, std::memory_order_release);
}

void LockedSlot::acquire(DAT_HANDLE handle, Side side, uint32_t tag) noexcept {
  if (tag == Slot::kFree) return;
  slot_ = static_cast<Slot*>(handle);
  for (;;) {
    guard_.emplace(side == Side::Control ? slot_->control : slot_->lane);
    const uint32_t found = slot_->tag.load(std::memory_order_acquire);
    if (found == tag && guard_->is_current()) return;
    guard_.reset();
    if (found != (tag | Slot::kSuspended)) return;
    const Guard after_the_control_call(slot_->control);
  }
}

}  // namespace dapl
