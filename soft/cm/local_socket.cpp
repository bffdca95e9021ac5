#include "soft/cm/local_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "dapl/base/error.h"
#include "dapl/net/socket.h"

namespace dapl::soft {
namespace {

struct LocalName {
  LocalName(uid_t user, const Address& address) {
    const int size = std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "dapl-soft/%u/%s/%u", user,
                                   address.text().data(), address.port());
    length = offsetof(sockaddr_un, sun_path) + 1 + size;
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t length;
};

Descriptor local_socket() {
  Descriptor made = stream_socket(AF_UNIX);
  if (!made && errno != EAFNOSUPPORT && errno != EACCES && errno != EPERM)
    throw system_error("socket", errno);
  return made;
}

}  // namespace

Descriptor listen_locally(uid_t user, const Address& address) {
  const LocalName name(user, address);
  Descriptor socket = local_socket();
  if (!socket || bind(socket.get(), name.get(), name.length) != 0 || listen(socket.get(), INT_MAX) != 0)
    return {};
  return socket;
}

LocalConnect connect_locally(uid_t user, const Address& address) {
  const LocalName name(user, address);
  Descriptor socket = local_socket();
  if (!socket) return {};
  if (connect(socket.get(), name.get(), name.length) != 0) return {.busy = errno == EAGAIN};
  return {.socket = std::move(socket)};
}

}  // namespace dapl::soft
