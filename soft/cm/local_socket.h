// The Unix socket beside each TCP listener. Its name is abstract, so it leaves no file and, like the
// address it is named after, belongs to one network namespace.
#pragma once

#include <sys/types.h>

#include "dapl/base/descriptor.h"
#include "dapl/net/address.h"

namespace dapl::soft {

// None if the name is taken or the system forbids such sockets; peers then come by TCP.
Descriptor listen_locally(uid_t user, const Address& address);

struct LocalConnect {
  Descriptor socket;  // none if nobody listens; anyone may have taken the name
  bool busy = false;  // its backlog is full
};
LocalConnect connect_locally(uid_t user, const Address& address);

}  // namespace dapl::soft
