// What waits on an EVD. Entries are linked, not copied into a ring, so no completion lacks room.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace dapl {

struct EvdEntry {
  enum class Form : uint8_t {
    Unqueued,
    Operation,  // a completed one, in a record of its pool
    NonDto,
  };
  EvdEntry* next = nullptr;
  Form form = Form::Unqueued;
};

// A first-in, first-out list. Its count tells where it ends, so an entry's link is written only once it has a
// successor.
class EntryList {
 public:
  EntryList() = default;
  EntryList(const EntryList&) = delete;
  EntryList& operator=(const EntryList&) = delete;

  uint32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  EvdEntry& front() const {
    assert(!empty());
    return *first_;
  }

  void push_back(EvdEntry& entry) {
    if (size_++ == 0) {
      first_ = &entry;
    } else {
      last_->next = &entry;
    }
    last_ = &entry;
  }
  // Gives the last of those that it takes off, which stay linked to each other.
  EvdEntry& pop_front(uint32_t count = 1) {
    assert(count != 0 && count <= size_);
    EvdEntry* entry = first_;
    for (uint32_t i = 1; i < count; ++i) entry = entry->next;
    first_ = entry->next;
    size_ -= count;
    return *entry;
  }

  // In these three, a null `previous` stands for the place before the first entry.
  EvdEntry* after(const EvdEntry* previous) const {
    if (empty() || previous == last_) return nullptr;
    return previous != nullptr ? previous->next : first_;
  }
  void insert_after(EvdEntry* previous, EvdEntry& entry) {
    entry.next = after(previous);
    if (entry.next == nullptr) return push_back(entry);
    (previous != nullptr ? previous->next : first_) = &entry;
    ++size_;
  }
  EvdEntry& erase_after(EvdEntry* previous) {
    EvdEntry& entry = *after(previous);
    (previous != nullptr ? previous->next : first_) = entry.next;
    if (last_ == &entry) last_ = previous;
    --size_;
    return entry;
  }

 private:
  EvdEntry* first_ = nullptr;
  EvdEntry* last_ = nullptr;
  uint32_t size_ = 0;
};

// An event that has memory of its own, which the EVD owns: anything but the completion of an operation.
struct NonDtoEvent : EvdEntry {
  NonDtoEvent() = default;
  NonDtoEvent(const NonDtoEvent&) = delete;
  NonDtoEvent& operator=(const NonDtoEvent&) = delete;
  virtual ~NonDtoEvent() = default;

  // Gives the event to the consumer, under the EVD's lane.
  virtual void read(DAT_EVENT& out) noexcept { out = event; }
  // The EVD is being freed, under the control lock, and nobody has read this.
  virtual void discard() noexcept {}

  DAT_EVENT event{};
  // The endpoint that it is about, if the EVD keeps room for it: see Evd::reserve_entries().
  DAT_EP_HANDLE reserved_for = DAT_HANDLE_NULL;
};

inline void set_extension(DAT_EVENT& event, const DAT_IB_EXTENSION_EVENT_DATA& data) {
  static_assert(sizeof data <= sizeof event.event_extension_data);
  std::memcpy(event.event_extension_data, &data, sizeof data);
}

}  // namespace dapl
