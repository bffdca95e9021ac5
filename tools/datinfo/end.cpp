#include "tools/datinfo/end.h"

#include <dat2/dat_ib_extensions.h>
#include <fmt/format.h>

namespace datinfo {

DAT_EVD_HANDLE make_evd(const Adapter& adapter, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  require(dat_evd_create(adapter.ia, 16, DAT_HANDLE_NULL, flags, &evd), "dat_evd_create");
  return evd;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout) {
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  require(dat_evd_wait(evd, timeout, 1, &event, &remaining), "dat_evd_wait");
  return event;
}

DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout) {
  const DAT_EVENT event = next_event(evd, timeout);
  if (const int status = event.event_data.dto_completion_event_data.status)
    throw Failure(fmt::format("it completed with DTO status {}; check the link and dmesg", status));
  return event;
}

void expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  if (const DAT_EVENT event = next_event(evd); event.event_number != number) throw unexpected(event);
}

Failure unexpected(const DAT_EVENT& event) {
  return Failure(fmt::format("the connection ended with event {:#x}; set DAPL_DBG_TYPE=0xb to trace it",
                             static_cast<unsigned>(event.event_number)));
}

void verify(bool correct) {
  if (!correct) throw Failure("it completed, but the data is wrong; take this adapter out of service");
}

End::End(const Adapter& adapter, std::vector<uint64_t>& memory)
    : words(memory),
      completions(make_evd(adapter, DAT_EVD_DTO_FLAG)),
      connections(make_evd(adapter, DAT_EVD_CONNECTION_FLAG)) {
  const int atomic = adapter.reports(DAT_IB_ATTR_FETCH_AND_ADD) || adapter.reports(DAT_IB_ATTR_CMP_AND_SWAP)
                         ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC
                         : 0;
  const auto bytes = static_cast<DAT_SEG_LENGTH>(words.size() * sizeof(uint64_t));
  const Keys keys = adapter.register_memory(words.data(), bytes,
                                            static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_ALL_FLAG | atomic));
  local = {reinterpret_cast<uintptr_t>(words.data()), bytes, keys.local};
  remote = {local.virtual_address, bytes, keys.remote};
  require(dat_ep_create(adapter.ia, adapter.pz, completions, completions, connections, nullptr, &ep),
          "dat_ep_create");
}

}  // namespace datinfo
