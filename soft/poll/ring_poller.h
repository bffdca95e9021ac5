// Who moves the data of queue pairs on shared memory. docs/architecture.md has the rules, by these numbers,
// and test/soft/wake_up.pml a model of them.
//
// When a call returns, each frame that it wrote has been taken, or the peer has a wake-up on its way, or the
// watchdog runs. All else is a hint, which costs a short wait and one wake-up if it is wrong.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "soft/poll/services.h"
#include "soft/protocol/transport.h"
#include "soft/shm/ring_channel.h"

namespace dapl::soft {

class RingPoller;

// A queue pair's rings, and what its poller keeps about them.
class PolledRing : public CacheAligned, public ListHook<PolledRing> {
 public:
  PolledRing(Transport& transport, Loop& loop, const Lane& lane, RingChannel::Memory memory,
             Descriptor socket)
      : transport_(transport), channel_(loop, lane, std::move(memory), std::move(socket)) {}

  RingChannel& channel() { return channel_; }
  const RingChannel& channel() const { return channel_; }
  RingPoller& poller() const { return *poller_; }

 private:
  friend class RingPoller;

  bool stopped() const { return transport_.failed() || channel_.end(); }
  bool has_work() const {
    return stopped() || channel_.has_input() || transport_.input_waits() || transport_.output_ready() ||
           has_unsettled_frames();
  }
  bool has_unsettled_frames() const { return !streaming_ && settled_ != written(); }
  uint32_t written() const { return channel_.writer().position().slots; }

  uint32_t polls_until_visit_ = 1;  // unless a frame comes
  uint32_t idle_polls_ = 0;         // since the last frame, in either direction
  bool active_ = false;             // in the poller's array; if not, it may be on its ready list
  bool streaming_ = false;          // posts do not wait for the reader
  bool index_is_near_ = false;      // in a stream: the reader is on our processor, so a look costs nothing
  const SharedWord* peer_polling_ = nullptr;  // in a stream
  Transport& transport_;
  RingChannel channel_;

  RingPoller* poller_ = nullptr;
  uint32_t number_ = 0;

  // Values of written().
  uint32_t settled_ = Ring::kStart.slots;        // frames that the peer has taken, or been woken for
  uint32_t ack_requested_ = Ring::kStart.slots;  // after our last request for an acknowledgement
  uint32_t woke_at_ = Ring::kStart.slots;
  uint32_t counted_from_ = Ring::kStart.slots;  // at `counted_since_`
  uint32_t seen_taken_ = Ring::kStart.slots;    // at the last look at the consumer index

  Clock::time_point counted_since_;
  Clock::time_point unmoved_since_;    // the consumer index, with frames unread; zero if it is moving
  Clock::time_point output_tried_at_;  // by a call in a stream that had to leave some
  StreamBackOff back_off_;
};

// Guarded by the lane of its queue pairs.
class RingPoller {
 public:
  // `shared` is Poller `number` of the adapter's table.
  RingPoller(PollerServices& services, Poller& shared, uint32_t number)
      : shared_(shared), services_(services), number_(number) {}

  size_t size() const { return rings_.size() - free_numbers_.size(); }
  // Makes room for so many more rings. The next two need that.
  void reserve(size_t more);
  void add(PolledRing& ring) noexcept;
  void absorb(RingPoller& other) noexcept;
  void remove(PolledRing& ring) noexcept;
  // For one that has no rings left, before it is destroyed.
  void stop() noexcept { clear_polling(); }

  // A consumer's calls. poll() is true if anything moved.
  bool poll() noexcept;
  // These two add a plain send or write; the queue must not be full. The first is the fast path, and returns
  // false, with nothing done, for what it cannot take. `transport` is the ring's.
  static bool post_small(PolledRing& ring, Transport& transport, const PlainRequest& request) noexcept;
  void post(PolledRing& ring, const PlainRequest& request) noexcept;
  // The transport has something new to send.
  void send(PolledRing& ring) noexcept;
  // A consumer is about to sleep, or relies on a CNO; or none does any more.
  void arm() noexcept;
  void disarm() noexcept { armed_ = false; }

  // Handlers.
  void woken(PolledRing& ring) noexcept;
  void serve() noexcept;
  void watchdog() noexcept;

 private:
  static constexpr size_t kMostActive = 16;
  // A look at the consumer index takes its cache line from the reader, so a stream looks only this often.
  static constexpr uint32_t kPollsPerVisit = 16;
  // With this many requests in flight no answers are coming, and the writer claims its slots ahead.
  static constexpr uint32_t kSlotsClaimedAhead = 4;

  std::span<PolledRing*> active() { return {active_.data(), active_count_}; }

  // ring_poller.cpp: the reader's side, and the array.
  void prepare_poll() noexcept;
  void publish_processor() noexcept;
  void clear_polling() noexcept;
  bool poll_from(size_t first) noexcept;
  bool visit_idle(PolledRing& ring) noexcept;
  bool take_small(PolledRing& ring) noexcept;
  bool take_input(PolledRing& ring) noexcept;
  bool visit(PolledRing& ring) noexcept;
  bool visit_from(size_t first) noexcept;
  void count_idle_polls(PolledRing& ring) noexcept;
  void enqueue(PolledRing& ring) noexcept;
  void admit_ready(size_t most) noexcept;
  void activate(PolledRing& ring) noexcept;
  void deactivate(PolledRing& ring) noexcept;
  void take_from_array(PolledRing& ring) noexcept;

  // ring_sender.cpp: the writer's side.
  static bool stream_goes_on(PolledRing& ring, const Requester& requester) noexcept;
  void after_post(PolledRing& ring) noexcept;
  bool read_index(PolledRing& ring) noexcept;
  void follow_up(PolledRing& ring) noexcept;
  bool settle(PolledRing& ring) noexcept;
  bool wait_or_wake(PolledRing& ring) noexcept;
  bool wait_for_reader(PolledRing& ring) noexcept;
  void begin_stream(PolledRing& ring, Clock::time_point now) noexcept;
  bool reader_has_stalled(PolledRing& ring) noexcept;
  bool shares_processor(const PolledRing& ring) const noexcept;

  Poller& shared_;
  bool must_prepare_ = true;  // the next poll has more to do than to look at the array
  bool polling_ = false;
  bool armed_ = false;
  bool in_handler_ = false;
  size_t active_count_ = 0;
  std::array<PolledRing*, kMostActive> active_{};  // the latest to join comes first
  List<PolledRing, PolledRing> ready_;             // idle rings that have work

  PollerServices& services_;
  const uint32_t number_;
  std::vector<PolledRing*> rings_;      // by number; null where free
  std::vector<uint32_t> free_numbers_;  // with room for all
};

inline bool RingPoller::poll() noexcept {
  if (must_prepare_ || shared_.any_ready()) [[unlikely]] {
    prepare_poll();
  }
  for (size_t i = 0; i < active_count_; ++i) {
    PolledRing& ring = *active_[i];
    if (ring.channel_.has_frame() || --ring.polls_until_visit_ == 0) return poll_from(i);
  }
  return false;
}

// After a post that has written its frame. True if there is nothing more to do.
inline bool RingPoller::stream_goes_on(PolledRing& ring, const Requester& requester) noexcept {
  ring.idle_polls_ = 0;
  if (ring.index_is_near_) ring.polls_until_visit_ = 1;
  if (requester.in_flight() >= kSlotsClaimedAhead) ring.channel_.writer().prefetch_slot(kSlotsClaimedAhead);
  return ring.streaming_ && *ring.peer_polling_ != 0 && ring.written() % kStreamLength != 0 &&
         !requester.full() && !ring.channel_.has_frame();
}

inline bool RingPoller::post_small(PolledRing& ring, Transport& transport,
                                   const PlainRequest& request) noexcept {
  if (!transport.post_small(ring.channel_, request)) return false;
  if (!stream_goes_on(ring, transport.requester())) [[unlikely]] {
    ring.poller_->after_post(ring);
  }
  return true;
}

}  // namespace dapl::soft
