#pragma once

#include <dat2/udat.h>

#include <vector>

#include "dapl/status/status.h"

namespace dapl {

class Adapter;

// Copies what an adapter's objects know already, a few at a time, so that no lock is held for long. It polls
// no queue and sends nothing. An object that is freed meanwhile is left out. Use it under the control lock,
// with no lane held.
class SnapshotTaker {
 public:
  explicit SnapshotTaker(Adapter& adapter);

  // True once the snapshot is complete.
  bool take_some();
  status::Snapshot& snapshot() { return snapshot_; }

 private:
  Adapter& adapter_;
  std::vector<DAT_HANDLE> remaining_;  // the next one last
  status::Snapshot snapshot_;
};

// DAPL_STATUS_AT_CLOSE: one line in the log. Under the control lock, with no lane held.
void log_totals(Adapter& adapter) noexcept;

}  // namespace dapl
