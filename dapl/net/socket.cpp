#include "dapl/net/socket.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "dapl/base/error.h"
#include "dapl/base/log.h"

namespace dapl {
namespace {

constexpr int kAcceptBatch = 16;
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};

}  // namespace

void set_socket_option(const Descriptor& socket, int level, int option, int value) {
  checked(setsockopt(socket.get(), level, option, &value, sizeof value), "setsockopt");
}

Descriptor stream_socket(int family) {
  return Descriptor::open_between_forks(
      [family] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

Descriptor tcp_socket(int family) {
  Descriptor made = stream_socket(family);
  if (!made) throw system_error("socket", errno);
  set_socket_option(made, IPPROTO_TCP, TCP_NODELAY, 1);
  // Qualifiers often map to ports that the kernel also hands out to sockets that connect. Such a socket, open
  // or in TIME_WAIT, keeps a listener from its port unless both have this option.
  set_socket_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
  return made;
}

bool start_listening(const Descriptor& socket, const Address& local) {
  // The kernel cuts the backlog to net.core.somaxconn.
  if (bind(socket.get(), &local.any, local.length()) == 0 && listen(socket.get(), INT_MAX) == 0) return true;
  // Consumers search for a free qualifier on "in use" alone, so a privileged port must count as taken.
  if (errno == EADDRINUSE || errno == EACCES) return false;
  throw system_error("listen", errno);
}

Descriptor listen_tcp(const Address& local) {
  Descriptor listener = tcp_socket(local.family());
  return start_listening(listener, local) ? std::move(listener) : Descriptor();
}

int start_connect(const Descriptor& socket, const Address& remote, Address& local) noexcept {
  if (connect(socket.get(), &remote.any, remote.length()) != 0 && errno != EINPROGRESS) return errno;
  socklen_t size = sizeof local;
  if (getsockname(socket.get(), &local.any, &size) != 0) return errno;
  // If nobody listens on a port of this host, the kernel may hand that very port to the socket, which TCP
  // then connects to itself.
  return local.port() == remote.port() && local.same_host(remote) ? ECONNREFUSED : 0;
}

int connect_result(const Descriptor& socket) noexcept {
  int result = 0;
  socklen_t size = sizeof result;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &result, &size) == 0 ? result : errno;
}

std::optional<uid_t> user_of_unix_peer(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  return peer.uid;
}

void fail_when_silent(const Descriptor& socket, std::chrono::seconds limit) {
  constexpr int kLongestKeepalive = 32767;
  const int seconds = static_cast<int>(limit.count());
  set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::clamp(seconds / 3, 1, kLongestKeepalive));
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::clamp(seconds / 15, 1, kLongestKeepalive));
  set_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

Acceptor::Acceptor(Loop& loop, Descriptor listener, std::function<void(Descriptor)> handler)
    : listener_(std::move(listener)),
      handler_(std::move(handler)),
      watch_(loop, [this] { accept_some(); }),
      retry_(loop, [this] { resume(); }) {
  watch_.start(listener_.get());
}

void Acceptor::pause() noexcept {
  watch_.stop();
  retry_.stop();
}

void Acceptor::resume() noexcept {
  try {
    if (!watch_.running()) watch_.start(listener_.get());
  } catch (const std::exception&) {
    retry_later();
  }
}

void Acceptor::retry_later() noexcept {
  watch_.stop();
  retry_.start(kAcceptRetryDelay);
}

void Acceptor::accept_some() noexcept {
  for (int i = 0; i < kAcceptBatch && watch_.running(); ++i) {
    int refusal = 0;
    try {
      Descriptor accepted = Descriptor::open_between_forks(
          [this] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
      if (!accepted) refusal = errno;
      if (refusal == EAGAIN || refusal == ECONNABORTED) return;
      if (refusal != 0) throw system_error("accept", refusal);
      handler_(std::move(accepted));
      failure_logged_ = false;
    } catch (const std::exception& error) {
      if (!std::exchange(failure_logged_, true))
        log(Log::Error, "cannot take a connection: %s", cause_of(error).data());
      // The socket stays readable, so going on would spin.
      if (refusal != 0) retry_later();
    }
  }
}

}  // namespace dapl
