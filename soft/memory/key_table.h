// Every key of an adapter, and the one check that stands before each access to a consumer's memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>

#include "dapl/loop/lane.h"
#include "dapl/seam/device.h"
#include "soft/memory/mapping.h"

namespace dapl::soft {

struct alignas(8) KeyEntry {
  uint64_t address;
  uint64_t length;
  uint32_t key;  // 0: the slot is free
  uint32_t zone;
  Privileges rights;
  // Windows only.
  uint32_t region;      // the key of the region behind it
  uint32_t queue_pair;  // the only one it works through, or 0
  uint32_t previous;    // the window's key until this binding executes
};

// The queue pair that an access goes through.
struct Accessor {
  uint32_t zone;  // never 0
  uint32_t queue_pair;
};

// A queue pair that checks keys. The table lists those that have done so since it was last asked, so that
// freeing a region costs nothing for the many that are idle.
struct KeyUser : ListHook<KeyUser> {
  const Lane* lane = nullptr;
  bool listed = false;  // guarded by that lane
};

// Keys are drawn at random from all 32 bits, and a key's low bits are its slot.
//
// Every lane reads the table, without a lock and without writing. An entry is filled in before its key is,
// and loses its key first, so a reader that finds the same key before and after has read one entry. Changes
// are made under a mutex of the table's own. A lane may still be using a key that has just been removed:
// whoever must rule that out waits for the lanes of its KeyUsers afterwards.
class KeyTable {
 public:
  static constexpr uint32_t kSlots = 1U << 17;
  static constexpr uint32_t kMaxRegions = kSlots / 2;
  static constexpr uint32_t kMaxWindows = kSlots / 8;
  // Every region has this right; a window never has a local one.
  static constexpr Privileges kLocalRead = DAT_MEM_PRIV_LOCAL_READ_FLAG;
  static constexpr Privileges kRemoteRights = Privileges{DAT_MEM_PRIV_REMOTE_READ_FLAG} |
                                              DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

  KeyTable();

  // Returns the new key, or 0 if the table is full.
  uint32_t add(KeyEntry entry) noexcept;
  // Also removes the earlier keys of a window.
  void remove(uint32_t key) noexcept;
  // Executes a binding that was added without rights, unless its window has gone.
  void activate(uint32_t key, Privileges rights) noexcept;
  // False unless `key` is a window bound through this queue pair.
  bool invalidate(uint32_t key, const Accessor& accessor) noexcept;

  // Under the user's lane, before it checks a key.
  void enlist(KeyUser& user) noexcept {
    if (!user.listed) [[unlikely]] {
      add_user(user);
    }
  }
  // These three are for the holder of the control lock. The first two wait for lanes, so hold none.
  // On return no transfer is using a key that had been removed before the call.
  void await_users() noexcept;
  // Removes a key, and awaits the users.
  void revoke(uint32_t key) noexcept;
  void remove_user(KeyUser& user) noexcept;

  // An empty range needs no key, as on InfiniBand.
  bool permits(const DAT_LMR_TRIPLET& range, const Accessor& accessor, Privileges wanted) const noexcept {
    if (range.segment_length == 0) return true;
    const uint32_t key = range.lmr_context;
    const KeyEntry& entry = slot(key);
    if (key == 0 || load(entry.key) != key || load(entry.zone) != accessor.zone ||
        (load(entry.rights) & wanted) != wanted || !covers(entry, range))
      return false;
    return (load(entry.region) == 0 || window_permits(range, accessor)) && load(entry.key) == key;
  }

  // Checks the first `length` bytes.
  bool permits(Segments segments, uint32_t length, const Accessor& accessor,
               Privileges wanted) const noexcept {
    for (DAT_LMR_TRIPLET segment : segments) {
      segment.segment_length = std::min(segment.segment_length, length);
      if (!permits(segment, accessor, wanted)) return false;
      length -= segment.segment_length;
    }
    return true;
  }

 private:
  KeyEntry& slot(uint32_t key) const { return slots_.as<KeyEntry>()[key % kSlots]; }
  KeyEntry* find(uint32_t key) const { return key != 0 && slot(key).key == key ? &slot(key) : nullptr; }
  template <class Field>
  static Field load(const Field& field) {
    return __atomic_load_n(&field, __ATOMIC_ACQUIRE);
  }
  static bool covers(const KeyEntry& entry, const DAT_LMR_TRIPLET& range) {
    const uint64_t offset = range.virtual_address - load(entry.address);
    const uint64_t length = load(entry.length);
    return offset <= length && range.segment_length <= length - offset;
  }
  [[gnu::noinline]] bool window_permits(DAT_LMR_TRIPLET range, const Accessor& accessor) const noexcept;
  [[gnu::cold]] void add_user(KeyUser& user) noexcept;
  void erase(uint32_t key) noexcept;
  uint32_t draw() noexcept;

  Mapping slots_;
  [[maybe_unused]] std::array<std::byte, kCacheLine>
      gap_{};         // keeps what changes out of the line that every access reads
  std::mutex mutex_;  // guards the rest, and every change to a slot
  List<KeyUser, KeyUser> users_;
  uint32_t used_ = 0;
  std::array<uint32_t, 64> random_{};
  size_t random_left_ = 0;
};

}  // namespace dapl::soft
