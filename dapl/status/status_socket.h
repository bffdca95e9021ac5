#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dapl/net/socket.h"
#include "dapl/status/snapshot_taker.h"

namespace dapl {

// Answers datinfo for one adapter, on the event thread: one client at a time, and only this user's or root's.
// Guarded by the control lock.
class StatusSocket {
 public:
  // Null if the system refuses the socket, which must not keep a job from running.
  static std::unique_ptr<StatusSocket> open(Adapter& adapter) noexcept;
  StatusSocket(Adapter& adapter, Descriptor listener);

 private:
  void admit(Descriptor client);
  void continue_snapshot() noexcept;
  void begin_answer(status::Snapshot& snapshot);
  void write_answer() noexcept;
  void close_client() noexcept;

  Adapter& adapter_;
  // What the last snapshot found, and when one first found it.
  std::optional<uint64_t> progress_;
  Clock::time_point progress_seen_;

  Descriptor client_;
  std::optional<SnapshotTaker> taker_;
  Timer next_batch_;
  std::string answer_;
  size_t written_ = 0;
  Watch room_;
  Timer write_timeout_;
  Acceptor acceptor_;
};

}  // namespace dapl
