// Non-blocking stream sockets for the providers that connect through them.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "dapl/net/address.h"

namespace dapl {

void set_socket_option(const Descriptor& socket, int level, int option, int value);

// None, with errno set, if the system refuses.
Descriptor stream_socket(int family);

// A listening TCP socket, or none if the port is taken or reserved. What it accepts has Nagle off.
Descriptor listen_tcp(const Address& local);
// The same on a given socket. False if the port is taken or reserved.
bool start_listening(const Descriptor& socket, const Address& local);

// A TCP socket with Nagle off that is not yet connected.
Descriptor tcp_socket(int family);

// Starts a connect. Returns 0 if it is under way, from `local`, else the errno; when the socket turns
// writable, connect_result gives the same for its end.
int start_connect(const Descriptor& socket, const Address& remote, Address& local) noexcept;
int connect_result(const Descriptor& socket) noexcept;

// The user at the other end of a Unix socket.
std::optional<uid_t> user_of_unix_peer(const Descriptor& socket);

// Makes the socket fail after its peer has been silent for about `limit`, whether idle or not.
void fail_when_silent(const Descriptor& socket, std::chrono::seconds limit);

// Accepts connections on a listening socket of any family, on the event thread. When descriptors run out
// it says so once and tries again later. If the handler throws, that connection is dropped. The handler
// must not destroy the Acceptor.
class Acceptor {
 public:
  Acceptor(Loop& loop, Descriptor listener, std::function<void(Descriptor)> handler);

  // Leaves further connections in the kernel's backlog, to bound the handshakes under way.
  void pause() noexcept;
  void resume() noexcept;

 private:
  void accept_some() noexcept;
  void retry_later() noexcept;

  Descriptor listener_;
  std::function<void(Descriptor)> handler_;
  Watch watch_;
  Timer retry_;
  bool failure_logged_ = false;
};

}  // namespace dapl
