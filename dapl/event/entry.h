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
    *end_ = &entry;
    end_ = &entry.next;
    ++size_;
  }
  EvdEntry& pop_front() {
    EvdEntry& entry = front();
    first_ = entry.next;
    if (--size_ == 0) end_ = &first_;
    return entry;
  }

  // A position is the link that points at an entry. The one after an entry is `&entry.next`.
  using Position = EvdEntry**;
  Position begin() { return &first_; }
  Position end() const { return end_; }
  void insert(Position position, EvdEntry& entry) {
    if (position == end_) return push_back(entry);
    entry.next = *position;
    *position = &entry;
    ++size_;
  }
  EvdEntry& erase(Position position) {
    EvdEntry& entry = **position;
    *position = entry.next;
    if (end_ == &entry.next) end_ = position;
    --size_;
    return entry;
  }

 private:
  EvdEntry* first_ = nullptr;
  Position end_ = &first_;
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
