// The Unix socket beside each TCP listener. Its name is abstract, so it leaves no file and, like the
// address it is named after, belongs to one network namespace.
#pragma once

#include <sys/types.h>

#include <optional>

#include "dapl/base/descriptor.h"
#include "dapl/net/address.h"

namespace dapl::soft {

// None if the name is taken or the system forbids such sockets; peers then come by TCP.
Descriptor listen_locally(const Address& address);

struct LocalConnect {
  Descriptor socket;  // none unless a process of this user listens there
  bool busy = false;  // its backlog is full
};
LocalConnect connect_locally(const Address& address);

// The peer's process if it belongs to this user; 0 if it is outside our PID namespace.
std::optional<pid_t> trusted_peer(const Descriptor& socket);

}  // namespace dapl::soft
