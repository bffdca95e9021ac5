// One end of a connection, for the checks that move data. All of it throws Failure.
#pragma once

#include <vector>

#include "tools/datinfo/adapter.h"

namespace datinfo {

inline constexpr size_t kWords = 8192;  // Many packets on any network.
inline constexpr DAT_SEG_LENGTH kBytes = kWords * sizeof(uint64_t);
inline constexpr DAT_DTO_COOKIE kCookie{};
inline constexpr auto kSignalled = DAT_COMPLETION_DEFAULT_FLAG;

DAT_EVD_HANDLE make_evd(const Adapter& adapter, DAT_EVD_FLAGS flags);

// With no timeout, the trial's time limit ends a wait that nothing else does.
DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE);
DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE);
void expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);
Failure unexpected(const DAT_EVENT& event);
void verify(bool correct);

// An endpoint with its EVDs, and its memory registered with all rights.
struct End {
  // The memory must outlive the adapter.
  End(const Adapter& adapter, std::vector<uint64_t>& memory);

  void post_receive() { require(dat_ep_post_recv(ep, 1, &local, kCookie, kSignalled), "dat_ep_post_recv"); }

  std::vector<uint64_t>& words;
  DAT_EVD_HANDLE completions;
  DAT_EVD_HANDLE connections;
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  DAT_LMR_TRIPLET local{};
  DAT_RMR_TRIPLET remote{};
};

}  // namespace datinfo
