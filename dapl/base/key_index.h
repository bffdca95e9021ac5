#pragma once

#include <cstdint>
#include <new>
#include <vector>

namespace dapl {

// Finds objects by a 32-bit number that a device has given them. Each object holds its own entry, so adding
// one cannot fail, and a lookup needs no division. Of two entries with one key, the newer is found.
template <class T>
class KeyIndex {
 public:
  struct Entry {
    uint32_t key = 0;
    T* object = nullptr;  // null while it is in no index
    Entry* next = nullptr;
  };

  size_t size() const { return size_; }

  T* find(uint32_t key) const noexcept {
    const Entry* entry = buckets_[bucket_of(key)];
    while (entry != nullptr && entry->key != key) entry = entry->next;
    return entry != nullptr ? entry->object : nullptr;
  }

  void insert(Entry& entry, uint32_t key, T& object) noexcept {
    if (++size_ > buckets_.size()) grow();
    Entry*& first = buckets_[bucket_of(key)];
    entry = {key, &object, first};
    first = &entry;
  }

  void erase(Entry& entry) noexcept {
    if (entry.object == nullptr) return;
    *link_to(&entry, entry.key) = entry.next;
    entry = {};
    --size_;
  }

 private:
  static constexpr unsigned kFirstBits = 2;

  // Fibonacci hashing: devices put the counting part of a key in its low bits or in its high ones.
  size_t bucket_of(uint32_t key) const { return key * 0x9e3779b9U >> shift_; }

  Entry** link_to(const Entry* entry, uint32_t key) {
    Entry** link = &buckets_[bucket_of(key)];
    while (*link != entry) link = &(*link)->next;
    return link;
  }

  void grow() noexcept {
    std::vector<Entry*> old;
    try {
      old.resize(2 * buckets_.size());
    } catch (const std::bad_alloc&) {
      return;  // Lookups only get slower.
    }
    old.swap(buckets_);
    --shift_;
    for (Entry* next : old) {
      while (Entry* const entry = next) {
        next = entry->next;
        entry->next = nullptr;
        *link_to(nullptr, entry->key) = entry;
      }
    }
  }

  std::vector<Entry*> buckets_ = std::vector<Entry*>(1U << kFirstBits);
  unsigned shift_ = 32 - kFirstBits;
  size_t size_ = 0;
};

}  // namespace dapl
