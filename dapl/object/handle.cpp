#include "dapl/object/handle.h"

#include <array>
#include <utility>
#include <vector>

#include "dapl/base/process_state.h"

namespace dapl {
namespace {

// A freed slot waits behind at least this many others before it is used again.
constexpr size_t kQuarantine = 2048;

struct SlotTable {
  using Chunk = std::array<Slot, 2 * kQuarantine>;

  std::vector<std::unique_ptr<Chunk>> chunks;
  size_t unused = 0;  // at the end of the last chunk
  Slot* oldest_free = nullptr;
  Slot* newest_free = nullptr;
  size_t free_count = 0;

  Slot* take() {
    if (free_count > kQuarantine) {
      --free_count;
      return std::exchange(oldest_free, oldest_free->next_free);
    }
    if (unused == 0) {
      chunks.push_back(std::make_unique<Chunk>());
      unused = chunks.back()->size();
    }
    return &*(chunks.back()->end() - unused--);
  }

  void give_back(Slot* slot) {
    (free_count++ == 0 ? oldest_free : newest_free->next_free) = slot;
    newest_free = slot;
  }

  // A child has no event thread and none of the descriptors, so it must not use its parent's objects.
  void forget_parent() {
    for (const auto& chunk : chunks) {
      for (Slot& slot : *chunk) slot.owner = 0;
    }
  }
};

struct LockPool {
  std::vector<std::unique_ptr<AdapterLock>> all;
  std::vector<AdapterLock*> spare;

  // A thread that no longer exists may have held any of them.
  void forget_parent() { spare.clear(); }
};

}  // namespace

Handle::Handle(const DAT_PROVIDER& table, const AdapterLock& lock, DAT_HANDLE_TYPE type, void* object)
    : slot_(ProcessState<SlotTable>()->take()) {
  slot_->table = &table;
  slot_->object = object;
  slot_->context = {};
  slot_->owner.store(Slot::owner_for(lock, type), std::memory_order_release);
}

Handle::~Handle() {
  retire();
  ProcessState<SlotTable>()->give_back(slot_);
}

BorrowedLock borrow_lock() {
  const ProcessState<LockPool> pool;
  if (pool->spare.empty()) {
    pool->spare.reserve(pool->all.size() + 1);  // so that returning one cannot fail
    return BorrowedLock(pool->all.emplace_back(std::make_unique<AdapterLock>()).get());
  }
  BorrowedLock lock(pool->spare.back());
  pool->spare.pop_back();
  return lock;
}

void LockReturner::operator()(AdapterLock* lock) const noexcept {
  ProcessState<LockPool>()->spare.push_back(lock);
}

}  // namespace dapl
