#include "tools/datperf/control.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "tools/datperf/error.h"

namespace datperf {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

AddressList resolve(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw std::runtime_error(fmt::format("cannot resolve {}: {}", host, gai_strerror(error)));
  }
  return {found, freeaddrinfo};
}

uint16_t bound_port(int fd) {
  sockaddr_in6 address{};  // The port has the same place in both families.
  socklen_t size = sizeof address;
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) throw_errno("getsockname");
  return ntohs(address.sin6_port);
}

// The number of bytes that a send or recv moved.
size_t bytes_moved(ssize_t result) {
  if (result > 0) return result;
  if (result == 0 || errno == EPIPE || errno == ECONNRESET) throw PeerStopped();
  if (errno != EINTR) throw_errno("control connection");
  return 0;
}

}  // namespace

std::pair<Control, Control> Control::make_pair() {
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) != 0) throw_errno("socketpair");
  return {Control(fds[0]), Control(fds[1])};
}

Control Control::accept_one(const std::string& address, uint16_t port) {
  const AddressList local = resolve(address, port);
  const std::string failure = fmt::format("cannot listen on {} port {}", address, port);
  const Control listener(socket(local->ai_family, SOCK_STREAM, 0));
  if (listener.fd_ < 0) throw_errno(failure.c_str());
  listener.set_option(SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.fd_, local->ai_addr, local->ai_addrlen) != 0 || listen(listener.fd_, 1) != 0) {
    throw_errno(failure.c_str());
  }
  fmt::print(stderr, "datperf: waiting for a client on {} port {}\n", address, bound_port(listener.fd_));

  Control control(accept(listener.fd_, nullptr, nullptr));
  if (control.fd_ < 0) throw_errno("accept");
  control.tune_for_tcp();
  return control;
}

Control Control::connect_to(const std::string& host, uint16_t port) {
  const AddressList addresses = resolve(host, port);
  const std::string failure = fmt::format("cannot reach a datperf server on {} port {}", host, port);
  for (const addrinfo* remote = addresses.get();; remote = remote->ai_next) {
    Control control(socket(remote->ai_family, SOCK_STREAM, 0));
    if (control.fd_ >= 0 && connect(control.fd_, remote->ai_addr, remote->ai_addrlen) == 0) {
      control.tune_for_tcp();
      return control;
    }
    if (!remote->ai_next) throw_errno(failure.c_str());
  }
}

void Control::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

void Control::send_bytes(const void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    done += bytes_moved(::send(fd_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL));
  }
}

void Control::receive_bytes(void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    done += bytes_moved(recv(fd_, static_cast<char*>(data) + done, size - done, 0));
  }
}

bool Control::peer_has_closed() const {
  pollfd watched{.fd = fd_, .events = POLLRDHUP};
  return poll(&watched, 1, 0) > 0;
}

void Control::set_option(int level, int name) const {
  const int on = 1;
  if (setsockopt(fd_, level, name, &on, sizeof on) != 0) throw_errno("setsockopt");
}

void Control::tune_for_tcp() const {
  set_option(IPPROTO_TCP, TCP_NODELAY);
  set_option(SOL_SOCKET, SO_KEEPALIVE);
}

}  // namespace datperf
