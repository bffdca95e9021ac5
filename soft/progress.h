// Who moves the data.
//
// A consumer's posts and polls move it, and the event thread does whatever they leave. The difficulty is that
// a consumer never says that it has stopped calling: an MPI polls for a while, and then watches memory. So
// each guess about it is checked by someone who is still running.
//
// Rings. After a few polls we publish a *session*, and peers stop waking our event thread. A session is only
// a hint. Whoever writes frames must see them taken, or wake the reader's event thread, before it returns to
// its consumer. That takes a round trip between caches, or at worst a few microseconds. An event thread that
// then finds work ends the session.
//
// Sockets. The peer cannot wake us in any other way than by its data, so the event thread goes on watching
// while the consumer polls, and sometimes wakes for nothing.
//
// Streams. Both precautions are dropped while frames follow each other closely and polls take them all. The
// writer to a ring then checks in its later posts and polls, and a *tick* each millisecond covers the case
// that it makes none. For sockets the tick stands in for the event thread's watch. A stream that the tick has
// to rescue makes the next one harder to begin: see Habit.
//
// Bursts. In a stream on a socket, several posts with no idle poll between them let the kernel gather the
// next ones into one packet. Each asks for an acknowledgement, and the kernel sends what it has when that
// arrives, with no call of ours. An idle poll or a wait sends it at once. If the bursts of both ends cross
// and neither polls again, each holds the other's acknowledgement until the tick.
//
// Acknowledgements ride on frames that go the other way. Failing that, the requester reads them from the
// ring's receipt when it polls, and asks for a frame if it is going to sleep or cannot go on. Over TCP it
// always asks, unless more requests or the peer's answer are likely to follow.
#pragma once

#include <vector>

#include "dapl/loop/loop.h"
#include "soft/habit.h"
#include "soft/protocol/transport.h"
#include "soft/shm/ring_channel.h"
#include "soft/tcp/socket_set.h"
#include "soft/tcp/tcp_channel.h"

namespace dapl::soft {

// Decides who moves the data of a group of queue pairs: those that are joined by sharing completion queues.
// A poll of any of the queues serves them all. Members with recent traffic are *active*, and visited in every
// pass; the others are *parked*, and cost nothing until the peer marks the ring or the socket turns ready.
//
// Guarded by the lane, which all of the group are in. Joining and leaving need the control lock too.
class Progress : public CacheAligned {
 public:
  // What it keeps about a completion queue.
  struct Queue {
    Progress* progress = nullptr;  // null while no queue pair uses it
    uint32_t users = 0;
    bool armed = false;
  };

  // What it keeps about a queue pair.
  class Member : public ListHook<Member>, SocketSet::Entry {
   public:
    Progress& progress() const { return *progress_; }
    // Frames can move.
    bool running() const { return channel_ != nullptr && !transport_.failed(); }
    // To within a tick.
    Clock::time_point last_sent() const { return last_frame_; }

   protected:
    Member(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, const QueuePairSpec& spec)
        : transport_(keys, accessor, events, spec) {}
    ~Member() = default;

    virtual void channel_ended(const FrameChannel::End& end) noexcept = 0;
    virtual void needs_receive() noexcept = 0;

   private:
    friend class Progress;

    Progress* progress_ = nullptr;
    FrameChannel* channel_ = nullptr;  // one of the next two, from connect() to the end
    RingChannel* ring_ = nullptr;
    TcpChannel* tcp_ = nullptr;

    // Counted in visits that found nothing to do, since the last that did or the last post.
    uint32_t idle_visits_ = 0;
    uint32_t next_check_ = 0;
    uint32_t receipt_due_ = 0;
    uint32_t last_busy_ = 0;        // by Progress::visits_
    bool answered_ = false;         // since our last post, a request has come that acknowledged all of ours
    Clock::time_point last_frame_;  // in a stream on a ring, only the tick keeps it up

    // Rings.
    Habit stream_{8};
    uint32_t peer_session_ = 0;              // as of our last frame
    uint32_t assured_ = Ring::kStart.slots;  // frames that the peer has taken, or been woken for
    uint32_t seen_taken_ = Ring::kStart.slots;
    Clock::time_point untaken_since_;  // when that was first seen, with more frames behind
    uint32_t written_at_tick_ = Ring::kStart.slots;
    bool waiting_pays_ = true;  // the peer's last session was a true one

    // Sockets.
    Habit answers_come_{2};
    uint32_t posts_in_a_row_ = 0;  // still in flight, and since the last visit that found no input
    uint32_t held_at_tick_ = 0;    // one more than the requests executed, if one was being held

    uint32_t number_ = 0;
    std::array<Queue*, 2> queues_{};

   protected:
    Transport transport_;  // NOLINT(*-non-private-member-variables-in-classes)
  };

  Progress(Loop& loop, const Lane& lane, PollerTable& pollers);
  ~Progress();  // after the last leave(), and without the lane

  size_t size() const { return members_.size() - free_numbers_.size(); }

  // If these three throw, they have changed nothing. The queues are this group's or nobody's.
  void join(Member& member, Queue* requests, Queue* receives);
  void absorb(Progress& other);
  void connect(Member& member, RingChannel* ring, TcpChannel* tcp);
  // Closes its transport, if that is connected.
  void disconnect(Member& member) noexcept;
  void leave(Member& member) noexcept;

  // A consumer's calls.
  Polled poll() noexcept;
  void set_armed(Queue& queue, bool armed) noexcept;
  // Adds a plain send or write. The queue must not be full.
  void post(Member& member, const PlainRequest& request) noexcept;
  // Any other request has been added.
  void posted(Member& member) noexcept;
  void receive_posted(Member& member) noexcept;
  // Does at once what a consumer's further polls would: reads the receipt, or asks for a frame.
  void fetch_acknowledgements(Member& member) noexcept;
  Clock::duration spin_time() const noexcept;

 private:
  // Frames further apart than this are not a stream.
  static constexpr std::chrono::microseconds kStreamGap{500};

  // progress.cpp: passes, sessions and the event thread.
  void activate(Member& member) noexcept {
    if (!member.ListHook<Member>::is_linked()) active_.push_back(member);
  }
  static void deactivate(Member& member) noexcept { member.ListHook<Member>::unlink(); }
  // A visit would move something, and nothing is going to announce that.
  static bool has_work(const Member& member) noexcept;
  bool needs_visit(const Member& member) const noexcept;
  bool visit(Member& member) noexcept {
    return member.ring_ != nullptr ? visit_ring(member) : visit_socket(member);
  }
  // Tells a member what it must know after its transport has moved. It may be disconnected afterwards.
  void report(Member& member) noexcept {
    if (member.transport_.lacks_receive()) member.needs_receive();
    if (member.channel_->end().cause != nullptr) [[unlikely]] {
      report_end(member);
    }
  }
  void report_end(Member& member) noexcept;
  void post_slow(Member& member, PlainRequest request) noexcept;
  void find_marked_rings() noexcept;
  bool pass() noexcept;
  void prepare_poll() noexcept;
  void end_session() noexcept;
  bool serve() noexcept;
  void continue_later() noexcept;
  void continue_now() noexcept;
  void need_tick() noexcept;
  void tick() noexcept;
  void stop() noexcept;

  // progress_rings.cpp
  bool polls_go_on() const { return session_ != 0 && armed_ == 0 && !in_handler_; }
  bool post_to_ring(Member& member, const PlainRequest& request) noexcept;
  void posted_to_ring(Member& member) noexcept;
  void finish_ring_post(Member& member) noexcept;
  bool visit_ring(Member& member) noexcept;
  bool move_ring(Member& member) noexcept;
  bool take_from_ring(Member& member) noexcept;
  bool collect_from_ring(Member& member) noexcept;
  bool check_ring(Member& member) noexcept;
  bool leave_ring(Member& member) noexcept;
  void ring_woken(Member& member) noexcept;
  bool tick_ring(Member& member) noexcept;
  void note_busy(Member& member, uint32_t receipt_due) noexcept;
  void follow_up(Member& member) noexcept;
  void ask_if_waiting(Member& member) noexcept;
  void assure(Member& member) noexcept;
  void see_taken(Member& member) noexcept;
  bool wait_until_taken(Member& member) noexcept;
  void check_receipt(Member& member) noexcept;
  uint32_t publish_processor() noexcept;
  bool shares_processor(const Member& member) noexcept;

  // progress_sockets.cpp
  bool is_in_burst(const Member& member) const noexcept;
  void posted_to_socket(Member& member) noexcept;
  bool visit_socket(Member& member) noexcept;
  void leave_socket(Member& member) noexcept;
  bool tick_socket(Member& member) noexcept;
  void find_ready_sockets() noexcept;
  void note_socket_traffic() noexcept;
  void watch_sockets() noexcept;

  const Lane lane_;
  Poller* poller_;
  List<Member, Member> active_;
  uint32_t session_ = 0;
  uint32_t armed_ = 0;   // queues
  uint32_t polls_ = 0;   // these two wrap
  uint32_t visits_ = 0;  // the more members are active, the sooner an idle one is parked
  bool in_handler_ = false;
  bool on_event_thread_ = false;  // a handler may also run inside a consumer's call
  bool polls_moved_ = false;      // frames, since the event thread last did; a receipt is no frame
  SocketSet sockets_;

  Habit socket_stream_{4};
  Clock::time_point last_socket_poll_;
  Clock::time_point last_socket_post_;
  Clock::time_point last_socket_traffic_;

  uint32_t last_session_ = 0;
  uint32_t polls_at_session_end_ = 0;
  uint32_t polls_at_tick_ = 0;
  uint32_t polls_at_continuing_ = 0;
  bool tick_needed_ = false;  // since the last one began
  Clock::time_point last_tick_;
  Timer tick_;
  Timer continuation_;

  Loop& loop_;
  PollerTable& pollers_;
  const uint32_t poller_number_;
  std::vector<Member*> members_;        // by number; null where free
  std::vector<uint32_t> free_numbers_;  // with room for all
};

}  // namespace dapl::soft
