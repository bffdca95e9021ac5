#include "soft/tcp/silence_check.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "dapl/net/socket.h"

namespace dapl::soft {
namespace {

constexpr int kRtoMaxMs = 44;  // TCP_RTO_MAX_MS, from Linux 6.15

int tcp_option(const Descriptor& socket, int option) {
  int value = 1;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), IPPROTO_TCP, option, &value, &size);
  return value;
}

}  // namespace

uint32_t unconfirmed_output(const Descriptor& socket) noexcept {
  int bytes = 0;
  ioctl(socket.get(), SIOCOUTQ, &bytes);
  return bytes;
}

SilenceCheck::SilenceCheck(const Lane& lane, const Descriptor& socket, std::chrono::seconds limit,
                           std::function<void()> lost)
    : socket_(socket), limit_(limit), lost_(std::move(lost)), timer_(lane, [this] { check(); }) {
  const int probing_time = static_cast<int>(limit.count()) - tcp_option(socket, TCP_KEEPIDLE);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPCNT,
                    std::max(probing_time / tcp_option(socket, TCP_KEEPINTVL), 1));
  set_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  // A kernel that lacks this option lets the probes of a full socket drift two minutes apart.
  const int longest_pause = std::clamp(static_cast<int>(limit_.count() / kChecksPerLimit), 1000, 120'000);
  setsockopt(socket.get(), IPPROTO_TCP, kRtoMaxMs, &longest_pause, sizeof longest_pause);
}

// A full socket is probed ever more seldom, so the age of the last answer says nothing by itself. And a
// living host ignores a probe that follows another too closely, but never two in a row.
void SilenceCheck::check() noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  const bool unanswered = info.tcpi_retransmits > 1 || info.tcpi_probes > 1;
  if (std::exchange(unanswered_, unanswered) && unanswered &&
      std::chrono::milliseconds(info.tcpi_last_ack_recv) >= limit_)
    return lost_();
  start();
}

}  // namespace dapl::soft
