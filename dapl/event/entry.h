// What waits on an EVD. Entries are linked, not copied into a ring, so no completion lacks room.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <cstring>

namespace dapl {

struct EvdEntry
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  enum class Form : uint8_t {
    Unqueued,
    Operation,  // a completed one, still in its queue's memory
    NonDtoEvent,
  };
  Form form = Form::Unqueued;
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
