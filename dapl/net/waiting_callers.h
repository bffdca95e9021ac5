#pragma once

#include <algorithm>
#include <list>
#include <memory>

#include "dapl/base/intrusive_list.h"
#include "dapl/base/log.h"
#include "dapl/net/socket.h"

namespace dapl {

// The listening sockets of a service point, and the callers that have been accepted on them but have not yet
// sent their request. Callers that say nothing can neither use up our descriptors nor keep others out for
// long: there is room for a fixed number, and when that is full the oldest is soon dropped. A real peer that
// is dropped connects again. Guarded by the control lock.
//
// A Caller is a ListHook<>, and has since(), the time it was accepted, and peer(), its Address.
template <class Caller>
class WaitingCallers {
 public:
  static constexpr size_t kMost = 256;
  static constexpr std::chrono::milliseconds kPatienceWhenFull{2000};

  WaitingCallers(Loop& loop, Clock::duration patience)
      : loop_(loop), patience_(patience), eviction_(loop, [this] { evict(); }) {}
  ~WaitingCallers() { callers_.clear_and_dispose(std::default_delete<Caller>()); }

  // `admit` is given each accepted socket, and may add() a caller for it.
  void listen_on(Descriptor listener, std::function<void(Descriptor)> admit) {
    acceptors_.emplace_back(loop_, std::move(listener), std::move(admit));
  }

  Caller& add(std::unique_ptr<Caller> caller) noexcept {
    callers_.push_back(*caller.release());
    if (++count_ == kMost) std::ranges::for_each(acceptors_, &Acceptor::pause);
    set_timer();
    return callers_.back();
  }

  std::unique_ptr<Caller> remove(Caller& caller) noexcept {
    caller.unlink();
    if (count_-- == kMost) std::ranges::for_each(acceptors_, &Acceptor::resume);
    set_timer();
    return std::unique_ptr<Caller>(&caller);
  }

 private:
  void set_timer() noexcept {
    if (callers_.empty()) return eviction_.stop();
    const bool full = count_ == kMost;
    eviction_.start_at(callers_.front().since() +
                       (full ? std::min<Clock::duration>(kPatienceWhenFull, patience_) : patience_));
  }

  void evict() noexcept {
    const std::unique_ptr<Caller> oldest = remove(callers_.front());
    log(Log::Connection, "dropping %s, which sent no request in time", oldest->peer().text().data());
  }

  Loop& loop_;
  Clock::duration patience_;
  List<Caller> callers_;  // owned, the oldest first
  size_t count_ = 0;
  Timer eviction_;
  std::list<Acceptor> acceptors_;
};

}  // namespace dapl
