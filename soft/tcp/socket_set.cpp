#include "soft/tcp/socket_set.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/base/error.h"

namespace dapl::soft {

SocketSet::SocketSet() : epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1") {}

void SocketSet::add(const Descriptor& socket, Pollable& owner) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &owner}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event), "epoll_ctl");
  ++size_;
}

void SocketSet::watch_output(const Descriptor& socket, Pollable& owner, bool wanted) noexcept {
  epoll_event event{.events = wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.ptr = &owner}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket.get(), &event);
}

void SocketSet::remove(const Descriptor& socket) noexcept {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket.get(), nullptr);
  --size_;
}

std::span<epoll_event> SocketSet::ready(std::span<epoll_event> room) noexcept {
  const long count = syscall(SYS_epoll_pwait, epoll_.get(), room.data(), room.size(), 0, nullptr, 0);
  return room.first(count > 0 ? count : 0);
}

}  // namespace dapl::soft
