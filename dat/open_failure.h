// Why an adapter did not open, and when the user is told. Nothing here allocates or takes a lock.
//
// MPI libraries try entries in turn, so one failure means little and is logged only on request. But a process
// that has tried, and exits without ever having opened an adapter, gets one line with the likeliest cause.
#pragma once

#include "dat/own_provider.h"

namespace dat {

struct OpenFailure {
  OpenCause cause{};
  bool by_provider = false;

  // Stores the cause, and returns the status.
  [[gnu::format(printf, 3, 4)]] DAT_RETURN explain(DAT_RETURN status, const char* format, ...);
};

// Takes note of how a consumer's dat_ia_open has ended.
void record_open(const char* name, DAT_RETURN status, const OpenFailure& failure);

}  // namespace dat
