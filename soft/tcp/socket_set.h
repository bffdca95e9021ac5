#pragma once

#include <sys/epoll.h>

#include <array>
#include <functional>
#include <span>

#include "dapl/base/descriptor.h"
#include "dapl/base/intrusive_list.h"
#include "dapl/loop/loop.h"

namespace dapl::soft {

// Connected sockets that a consumer's poll and the event thread can both ask about. Two or more are kept in a
// level-triggered epoll set. One is asked directly, which is faster and needs no second descriptor.
// Guarded by the lane.
class SocketSet {
 public:
  static constexpr size_t kMostReady = 32;  // for each find_ready()

  // A socket's place in a set.
  class Entry : public ListHook<Entry> {
    friend class SocketSet;
    int socket_ = -1;
    uint32_t events_ = 0;
  };

  // While the set is watched, `ready` is called whenever a socket is.
  SocketSet(Loop& loop, const Lane& lane, std::function<void()> ready)
      : watch_(loop, lane, std::move(ready)) {}

  bool empty() const { return size_ == 0; }

  // These two may stop the watching.
  void add(Entry& entry, const Descriptor& socket);
  // Takes all of `other`'s sockets, or throws and takes none.
  void absorb(SocketSet& other);
  void remove(Entry& entry) noexcept;
  // A socket with input is always ready. This says whether room for output makes it ready too.
  void want_room(Entry& entry, bool room) noexcept {
    const uint32_t events = uint32_t{EPOLLIN} | (room ? uint32_t{EPOLLOUT} : 0);
    if (events != entry.events_) change(entry, events);
  }

  // False if the kernel or the allocator refuses.
  bool watch() noexcept;
  void stop_watching() noexcept { watch_.stop(); }
  bool watched() const noexcept { return watch_.running(); }

  // Calls `visit` for some of the entries that may be ready.
  template <class Visit>
  void find_ready(Visit visit) noexcept {
    if (!epoll_) return visit(entries_.front());
    std::array<epoll_event, kMostReady> events;
    for (const epoll_event& event : ready(events)) visit(*static_cast<Entry*>(event.data.ptr));
  }

 private:
  int control(int operation, Entry& entry) noexcept;
  void open_epoll();
  void change(Entry& entry, uint32_t events) noexcept;
  std::span<epoll_event> ready(std::span<epoll_event> room) noexcept;

  List<Entry, Entry> entries_;
  size_t size_ = 0;
  Descriptor epoll_;  // from the second socket until none is left
  Watch watch_;
};

}  // namespace dapl::soft
