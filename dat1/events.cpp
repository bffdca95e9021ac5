// The calls that take or give an event.
#include <cstring>

#include "dat1/translation.h"

namespace dat12 {
namespace {

// A 1.2 event is the start of a 2.0 event, but for the length in a transfer's completion.
static_assert(offsetof(DAT_EVENT, event_data) == offsetof(::DAT_EVENT, event_data));
static_assert(sizeof(DAT_EVENT) <= sizeof(::DAT_EVENT));

DAT_RETURN deliver(DAT_RETURN status, const ::DAT_EVENT& from, DAT_EVENT* to) {
  if (status != DAT_SUCCESS || !to) return status_to_12(status);
  std::memcpy(to, &from, sizeof *to);
  if (from.event_number == DAT_DTO_COMPLETION_EVENT)
    to->event_data.dto_completion_event_data.transfered_length =
        from.event_data.dto_completion_event_data.transfered_length;
  return DAT_SUCCESS;
}

}  // namespace

TRANSLATED(dat_evd_dequeue, DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  ::DAT_EVENT taken;
  return deliver(v20::dat_evd_dequeue(evd, event ? &taken : nullptr), taken, event);
}

TRANSLATED(dat_evd_wait, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
           DAT_COUNT* remaining) {
  ::DAT_EVENT taken;
  return deliver(v20::dat_evd_wait(evd, timeout, threshold, event ? &taken : nullptr, remaining), taken,
                 event);
}

TRANSLATED(dat_evd_post_se, DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
  ::DAT_EVENT posted{};
  if (event) std::memcpy(&posted, event, sizeof *event);
  return status_to_12(v20::dat_evd_post_se(evd, event ? &posted : nullptr));
}

}  // namespace dat12
