#pragma once

#include <sys/epoll.h>

#include <array>
#include <span>

#include "dapl/base/descriptor.h"

namespace dapl::soft {

class Pollable;

// An adapter's connected TCP sockets in one level-triggered epoll set, which any thread can ask.
class SocketSet {
 public:
  SocketSet();

  int descriptor() const { return epoll_.get(); }
  bool empty() const { return size_ == 0; }

  void add(const Descriptor& socket, Pollable& owner);
  void watch_output(const Descriptor& socket, Pollable& owner, bool wanted) noexcept;
  void remove(const Descriptor& socket) noexcept;

  template <class Wake>
  void check(Wake wake) noexcept {
    std::array<epoll_event, 32> events;
    for (const epoll_event& event : ready(events)) wake(*static_cast<Pollable*>(event.data.ptr));
  }

 private:
  std::span<epoll_event> ready(std::span<epoll_event> room) noexcept;

  Descriptor epoll_;
  size_t size_ = 0;
};

}  // namespace dapl::soft
