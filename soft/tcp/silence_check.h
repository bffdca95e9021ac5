#pragma once

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"

namespace dapl::soft {

// Bytes given to the kernel that the peer's host has not confirmed.
uint32_t unconfirmed_output(const Descriptor& socket) noexcept;

// Finds out that a TCP peer's host is lost while we have output for it. Keepalive covers only an idle socket,
// and the kernel's own limit for this case, TCP_USER_TIMEOUT, also gives up on a peer that is merely stopped
// with its socket full. A peer whose kernel answers is alive. Guarded by the lane.
class SilenceCheck {
 public:
  // Takes over from fail_when_silent(). `lost` is called at most once.
  SilenceCheck(const Lane& lane, const Descriptor& socket, std::chrono::seconds limit,
               std::function<void()> lost);

  // The last message of the handshake may still be on its way.
  void start() noexcept {
    if (unconfirmed_output(socket_) != 0) note_output();
  }
  void note_output() noexcept {
    if (!timer_.running()) timer_.start(limit_ / kChecksPerLimit);
  }
  void stop() noexcept { timer_.stop(); }

 private:
  static constexpr int kChecksPerLimit = 6;

  void check() noexcept;

  const Descriptor& socket_;
  std::chrono::milliseconds limit_;
  std::function<void()> lost_;
  bool unanswered_ = false;  // at the last check, the kernel was repeating itself
  Timer timer_;
};

}  // namespace dapl::soft
