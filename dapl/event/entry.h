// What waits on an EVD. Entries are linked, not copied into a ring, so no completion lacks room.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <cstring>

namespace dapl {

struct Entry : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  enum class Form : uint8_t {
    Unqueued,
    Work,    // a completed operation, still in its queue's memory
    Notice,  // any other event; the EVD owns it
  };
  Form form = Form::Unqueued;
};

struct Notice : Entry {
  DAT_EVENT event{};
};

inline void set_extension(DAT_EVENT& event, const DAT_IB_EXTENSION_EVENT_DATA& data) {
  static_assert(sizeof data <= sizeof event.event_extension_data);
  std::memcpy(event.event_extension_data, &data, sizeof data);
}

}  // namespace dapl
