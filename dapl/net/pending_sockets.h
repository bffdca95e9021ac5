#pragma once

#include <algorithm>
#include <list>
#include <memory>

#include "dapl/base/intrusive_list.h"
#include "dapl/base/log.h"
#include "dapl/net/socket.h"

namespace dapl {

// The listening sockets of a service point, and the incoming connections that have not yet sent their
// request. Clients that connect and send nothing can neither use up our descriptors nor block the listener:
// there is room for a fixed number, and when that is full the oldest is soon dropped. A real peer that is
// dropped connects again. Guarded by the control lock.
//
// A Socket is a ListHook<>, and has since(), the time it was accepted, and peer(), its Address.
template <class Socket>
class PendingSockets {
 public:
  static constexpr size_t kMost = 256;
  static constexpr std::chrono::milliseconds kTimeoutWhenFull{2000};

  PendingSockets(Loop& loop, Clock::duration timeout)
      : loop_(loop), timeout_(timeout), eviction_(loop, [this] { evict(); }) {}
  ~PendingSockets() { sockets_.clear_and_dispose(std::default_delete<Socket>()); }

  // `admit` is given each accepted socket, and may add() a Socket for it.
  void listen_on(Descriptor listener, std::function<void(Descriptor)> admit) {
    acceptors_.emplace_back(loop_, std::move(listener), std::move(admit));
  }

  Socket& add(std::unique_ptr<Socket> socket) noexcept {
    sockets_.push_back(*socket.release());
    if (++count_ == kMost) std::ranges::for_each(acceptors_, &Acceptor::pause);
    set_timer();
    return sockets_.back();
  }

  std::unique_ptr<Socket> remove(Socket& socket) noexcept {
    socket.unlink();
    if (count_-- == kMost) std::ranges::for_each(acceptors_, &Acceptor::resume);
    set_timer();
    return std::unique_ptr<Socket>(&socket);
  }

 private:
  void set_timer() noexcept {
    if (sockets_.empty()) return eviction_.stop();
    const bool full = count_ == kMost;
    eviction_.start_at(sockets_.front().since() +
                       (full ? std::min<Clock::duration>(kTimeoutWhenFull, timeout_) : timeout_));
  }

  void evict() noexcept {
    const std::unique_ptr<Socket> oldest = remove(sockets_.front());
    log(Log::Connection, "dropping %s, which sent no request in time", oldest->peer().text().data());
  }

  Loop& loop_;
  Clock::duration timeout_;
  List<Socket> sockets_;  // owned, the oldest first
  size_t count_ = 0;
  Timer eviction_;
  std::list<Acceptor> acceptors_;
};

}  // namespace dapl
