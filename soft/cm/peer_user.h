#pragma once

#include <sys/types.h>

#include <optional>

#include "dapl/base/descriptor.h"

namespace dapl::soft {

// The user at the other end of a TCP connection within this host; nobody if that end has been closed. Throws
// if the kernel does not tell.
std::optional<uid_t> user_of_tcp_peer(const Descriptor& socket);

}  // namespace dapl::soft
