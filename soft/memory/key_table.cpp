#include "soft/memory/key_table.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace dapl::soft {
namespace {

// Leaves enough free slots that a few draws find one.
constexpr uint32_t kMaxUsed = KeyTable::kSlots / 8 * 7;

}  // namespace

KeyTable::KeyTable() : slots_(Mapping::anonymous(kSlots * sizeof(KeyEntry))) {}

// 0 if the kernel gives no random numbers.
uint32_t KeyTable::draw() noexcept {
  for (;;) {
    if (random_left_ == 0) {
      if (syscall(SYS_getrandom, random_.data(), sizeof random_, 0) != sizeof random_) return 0;
      random_left_ = random_.size();
    }
    const uint32_t key = random_[--random_left_];
    if (key != 0 && slot(key).key == 0) return key;
  }
}

uint32_t KeyTable::add(KeyEntry entry) noexcept {
  entry.key = used_ < kMaxUsed ? draw() : 0;
  if (entry.key == 0) return 0;
  slot(entry.key) = entry;
  ++used_;
  return entry.key;
}

void KeyTable::remove(uint32_t key) noexcept {
  while (KeyEntry* entry = find(key)) {
    key = entry->previous;
    *entry = {};
    --used_;
  }
}

void KeyTable::activate(uint32_t key, Privileges rights) noexcept {
  KeyEntry* entry = find(key);
  if (entry == nullptr) return;
  remove(std::exchange(entry->previous, 0));
  entry->rights = rights & kRemoteRights;
}

bool KeyTable::invalidate(uint32_t key, const Accessor& accessor) noexcept {
  KeyEntry* entry = find(key);
  if (entry == nullptr || entry->queue_pair != accessor.queue_pair) return false;
  entry->rights = 0;
  entry->queue_pair = 0;
  return true;
}

bool KeyTable::window_permits(const KeyEntry& window, const DAT_LMR_TRIPLET& range,
                              const Accessor& accessor) const noexcept {
  const KeyEntry* region = find(window.region);
  return (window.queue_pair == 0 || window.queue_pair == accessor.queue_pair) && region != nullptr &&
         region->covers(range);
}

}  // namespace dapl::soft
