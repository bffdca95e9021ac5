// Posting to an adapter's asynchronous EVD. Both calls may be made under any lock.
#pragma once

#include <memory>

#include "dapl/event/entry.h"

namespace dapl {

class Adapter;

// A null `about` stands for the adapter.
void post_async(Adapter& adapter, DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept;
// For an event that must not be lost, whose memory has been allocated in advance.
void post_async(Adapter& adapter, std::unique_ptr<NonDtoEvent> entry, DAT_EVENT_NUMBER number,
                DAT_HANDLE about, DAT_COUNT reason) noexcept;

}  // namespace dapl
