#pragma once

#include <array>

#include "soft/poll/ring_poller.h"
#include "soft/poll/socket_poller.h"

namespace dapl::soft {

// The queue pairs that are joined by sharing completion queues. A poll of any of those queues serves them
// all. A group lives for as long as it has a member.
//
// Guarded by the lane, which all of the group are in.
class PollGroup : public CacheAligned {
 public:
  // What it keeps about a completion queue.
  struct Queue {
    PollGroup* group = nullptr;  // null while no queue pair uses it
    uint32_t users = 0;
    bool armed = false;
  };
  // What it keeps about a queue pair.
  struct Member : ListHook<Member> {
    PollGroup* group = nullptr;
    std::array<Queue*, 2> queues{};  // either may be null
  };

  // These two need the control lock, and take the lane. The first puts a queue pair in the group of its
  // queues, making that group or merging two. `table` is null if the adapter has no shared memory.
  static void join(Member& member, Loop& loop, const Lane& lane, PollerTable* table);
  static void leave(Member& member, const Lane& lane) noexcept;

  PollGroup(Loop& loop, const Lane& lane, PollerTable* table);
  ~PollGroup();

  RingPoller& rings() { return rings_; }
  SocketPoller& sockets() { return sockets_; }

  Polled poll() noexcept {
    assert(lane_.held());
    bool moved = rings_.poll();
    if (!sockets_.empty()) moved |= sockets_.poll();
    return moved ? Polled::Moving : Polled::Drained;
  }
  void set_armed(Queue& queue, bool armed) noexcept;
  Clock::duration spin_time() const noexcept;

 private:
  // The real clock, timers and scheduler.
  class Services final : public PollerServices {
   public:
    Services(const Lane& lane, std::function<void()> serve, std::function<void()> watchdog)
        : lane_(lane), deferred_(lane, std::move(serve)), watchdog_(lane, std::move(watchdog)) {}

    Clock::time_point now() const noexcept override { return Clock::now(); }
    void set_watchdog(bool on) noexcept override;
    void defer() noexcept override;
    uint32_t processor() const noexcept override;
    void yield() noexcept override { lane_.yield_after_unlock(); }
    void stop() noexcept;

   private:
    const Lane& lane_;
    Timer deferred_;
    Timer watchdog_;
  };

  void absorb(PollGroup& other);
  void count_armed(int change) noexcept;
  void stop() noexcept;

  const Lane lane_;
  PollerTable* const table_;
  Services ring_services_;
  Services socket_services_;
  SocketPoller sockets_;
  const uint32_t poller_number_;
  RingPoller rings_;
  List<Member, Member> members_;
  size_t size_ = 0;
  int armed_queues_ = 0;
};

}  // namespace dapl::soft
