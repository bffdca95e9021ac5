#include "soft/memory/key_table.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace dapl::soft {
namespace {

// Leaves enough free slots that a few draws find one.
constexpr uint32_t kMaxUsed = KeyTable::kSlots / 8 * 7;

template <class Field>
void store(Field& field, std::type_identity_t<Field> value) {
  __atomic_store_n(&field, value, __ATOMIC_RELEASE);
}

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
  const std::lock_guard hold(mutex_);
  const uint32_t key = used_ < kMaxUsed ? draw() : 0;
  if (key == 0) return 0;
  KeyEntry& place = slot(key);
  store(place.address, entry.address);
  store(place.length, entry.length);
  store(place.zone, entry.zone);
  store(place.rights, entry.rights);
  store(place.region, entry.region);
  store(place.queue_pair, entry.queue_pair);
  place.previous = entry.previous;
  store(place.key, key);
  ++used_;
  return key;
}

void KeyTable::erase(uint32_t key) noexcept {
  while (KeyEntry* entry = find(key)) {
    key = entry->previous;
    store(entry->key, 0);
    --used_;
  }
}

void KeyTable::remove(uint32_t key) noexcept {
  const std::lock_guard hold(mutex_);
  erase(key);
}

void KeyTable::activate(uint32_t key, Privileges rights) noexcept {
  const std::lock_guard hold(mutex_);
  KeyEntry* entry = find(key);
  if (entry == nullptr) return;
  erase(std::exchange(entry->previous, 0));
  store(entry->rights, rights & kRemoteRights);
}

bool KeyTable::invalidate(uint32_t key, const Accessor& accessor) noexcept {
  const std::lock_guard hold(mutex_);
  KeyEntry* entry = find(key);
  if (entry == nullptr || entry->queue_pair != accessor.queue_pair) return false;
  store(entry->rights, 0);
  store(entry->length, 0);  // its bind may have yet to execute, and would give the rights back
  store(entry->queue_pair, 0);
  return true;
}

void KeyTable::add_user(KeyUser& user) noexcept {
  const std::lock_guard hold(mutex_);
  users_.push_back(user);
  user.listed = true;
}

void KeyTable::remove_user(KeyUser& user) noexcept {
  const std::lock_guard hold(mutex_);
  user.unlink();
}

// Every step of a transfer checks its keys with the lane held, so a user's next step sees what has been
// removed. One that is not on the list learns of it through the mutex when it enlists.
void KeyTable::await_users() noexcept {
  List<KeyUser, KeyUser> users;
  {
    const std::lock_guard hold(mutex_);
    users.swap(users_);
  }
  while (!users.empty()) {
    KeyUser& user = users.front();
    users.pop_front();
    const Guard passed(*user.lane);
    user.listed = false;
  }
}

void KeyTable::revoke(uint32_t key) noexcept {
  if (key == 0) return;
  remove(key);
  await_users();
}

// Invalidating takes the rights first and then the queue pair, so they are read again last.
bool KeyTable::window_permits(DAT_LMR_TRIPLET range, const Accessor& accessor) const noexcept {
  const KeyEntry& window = slot(range.lmr_context);
  const uint32_t queue_pair = load(window.queue_pair);
  const uint32_t region_key = load(window.region);
  const KeyEntry& region = slot(region_key);
  return (queue_pair == 0 || queue_pair == accessor.queue_pair) && load(window.rights) != 0 &&
         load(region.key) == region_key && covers(region, range) && load(region.key) == region_key;
}

}  // namespace dapl::soft
