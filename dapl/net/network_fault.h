// Turns the error of a connect or of a connection into words that blame only what is known. Each text is
// "cause; remedy", for the log. All three are safe on any thread and are no cancellation points. They ask the
// kernel for the state of the interfaces, so they are for failures only.
#pragma once

#include <chrono>

#include "dapl/base/error.h"
#include "dapl/net/address.h"

namespace dapl {

// "data0 on this host is down; ...", or nothing if the interface that has `local` is up and has a carrier.
ErrorText link_fault(const Address& local) noexcept;

struct ConnectFault {
  enum class Kind {
    Refused,      // the peer's host answered, and nobody listens there
    Unreachable,  // a link, a route or a firewall
    Local,        // a resource of this host has run out
  };
  Kind kind;
  ErrorText text;
};

// `peer` has the TCP port, or port 0 if the connect was not by TCP. `socket` is the TCP socket that failed,
// if there is one: its error queue tells a firewall's refusal from a host that is absent. `remedy` says how
// this provider is given another address, as in "name another interface in dat.conf".
ConnectFault connect_fault(int error, const Address& local, const Address& peer, int socket,
                           const char* remedy) noexcept;

// For a connection that was up. `silence` is how long the peer had to answer, or 0 if that is not known.
ErrorText connection_fault(int error, const Address& local, std::chrono::seconds silence) noexcept;

}  // namespace dapl
