// Progress, for queue pairs on shared memory.
#include <sched.h>

#include "soft/progress.h"

namespace dapl::soft {
namespace {

// How long a frame may lie untaken before the peer is woken: a few times what a polling peer needs, and a
// fraction of a wake-up. A stream has shown that the peer polls, so it may also be busy or interrupted
// briefly.
constexpr std::chrono::microseconds kPatience{3};
constexpr std::chrono::microseconds kStreamPatience{40};
constexpr uint32_t kBytesCopiedPerMicrosecond = 8192;

// In idle visits. Reading the receipt takes its cache line from the peer and delays the peer's next answer,
// so it is put off while answers bring the acknowledgements anyway.
constexpr uint32_t kReceiptInterval = 8;
constexpr uint32_t kLongestReceiptInterval = 48;
constexpr uint32_t kWaitForAnswer = 256;
constexpr uint32_t kCheckInterval = 64;
constexpr uint32_t kVisitsBeforeParking = 4096;  // to any member
// A consumer that only posts has the receipt read for it.
constexpr uint32_t kPostsPerReceipt = 64;

// The more the peer has to take, the less there is to gain from looking soon.
uint32_t receipt_interval(uint32_t in_flight) {
  return std::clamp(in_flight, kReceiptInterval, kLongestReceiptInterval);
}

}  // namespace

inline void Progress::note_busy(Member& member, uint32_t receipt_due) noexcept {
  member.last_busy_ = visits_;
  member.idle_visits_ = 0;
  member.receipt_due_ = receipt_due;
  member.next_check_ = std::min(receipt_due, kCheckInterval);
}

inline bool Progress::take_from_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  const uint32_t executed = transport.responder().executed();
  if (!transport.receive(*member.ring_, polls_go_on())) return false;
  transport.publish(*member.ring_);
  if (transport.acknowledgement_requested()) transport.acknowledge();
  if (transport.responder().executed() != executed)
    member.answered_ = transport.answered() || transport.requester().in_flight() == 0;
  return true;
}

// After anything that may have written frames, or left some unwritten.
inline void Progress::follow_up(Member& member) noexcept {
  Transport& transport = member.transport_;
  RingChannel& ring = *member.ring_;
  if (transport.failed()) return;
  if (!member.stream_.formed() || ring.peer_poller().session != member.peer_session_) return assure(member);

  ring.set_stalled(polls_go_on() && transport.has_output());
  if (!polls_go_on()) ask_if_waiting(member);
}

inline void Progress::ask_if_waiting(Member& member) noexcept {
  Transport& transport = member.transport_;
  if (transport.has_output() || (armed_ != 0 && transport.unasked())) transport.ask();
  if (transport.output_unfinished()) continue_later();
}

// Outside a stream: leaves nothing that depends on another call by either consumer.
[[gnu::noinline]] void Progress::assure(Member& member) noexcept {
  Transport& transport = member.transport_;
  member.ring_->set_stalled(false);
  if (member.stream_.formed()) member.stream_.interrupt();
  ask_if_waiting(member);
  see_taken(member);
  // What came while we waited may call for frames. If that happens twice, the event thread writes them.
  if (transport.failed() || !transport.output_unfinished()) return;
  transport.transmit();
  if (transport.failed()) return;
  ask_if_waiting(member);
  see_taken(member);
  if (transport.output_unfinished()) continue_later();
}

void Progress::see_taken(Member& member) noexcept {
  RingChannel& ring = *member.ring_;
  const uint32_t written = ring.writer().position().slots;
  const uint32_t frames = written - std::exchange(member.assured_, written);
  if (frames == 0) return;
  const uint32_t session = ring.peer_poller().session;
  const bool same_session = std::exchange(member.peer_session_, session) == session;
  const Clock::time_point now = Clock::now();
  const bool close = now - std::exchange(member.last_frame_, now) < kStreamGap;
  // Without a session the ring was parked, and writing to it has woken the peer.
  if (session == 0) return member.stream_.interrupt();

  // A peer on our processor cannot take a frame while we wait, and its event thread always comes before its
  // polls. That it has begun to poll again each time is all the evidence there can be.
  const bool takes_turns = shares_processor(member);
  if ((close && same_session) || takes_turns) {
    member.stream_.confirm(frames);
    if (member.stream_.formed()) need_tick();
    member.written_at_tick_ = written - frames;
  } else {
    member.stream_.interrupt();
  }
  if (takes_turns && member.stream_.formed()) {
    member.assured_ = written - frames;  // a wake-up would end the session that the stream needs
    return;
  }
  if (takes_turns || ring.peer_is_waking()) return ring.wake_peer();
  // A peer whose last session ended in a wake-up probably polls in short bursts, and is not worth waiting
  // for.
  member.waiting_pays_ = (member.waiting_pays_ || same_session) && wait_until_taken(member);
  if (!member.waiting_pays_) ring.wake_peer();
}

// It takes input meanwhile, because the peer may be waiting for us in the same way.
bool Progress::wait_until_taken(Member& member) noexcept {
  Transport& transport = member.transport_;
  RingWriter& writer = member.ring_->writer();
  uint32_t acknowledged = writer.read_receipt();
  const uint32_t bytes = std::min(writer.position().bytes - writer.taken().bytes, Ring::kDataSize);
  const Clock::time_point deadline =
      Clock::now() + kPatience + std::chrono::microseconds(bytes / kBytesCopiedPerMicrosecond);
  for (; writer.taken().slots != writer.position().slots; acknowledged = writer.read_receipt()) {
    if (member.ring_->has_input() || transport.input_waits()) take_from_ring(member);
    if (transport.failed() || Clock::now() > deadline) return false;
    cpu_relax();
  }
  transport.acknowledged_up_to(acknowledged);
  return true;
}

// Reads the receipt. In a stream, it wakes a peer that has taken nothing for too long.
[[gnu::noinline]] void Progress::check_receipt(Member& member) noexcept {
  RingWriter& writer = member.ring_->writer();
  member.transport_.acknowledged_up_to(writer.read_receipt());
  const uint32_t written = writer.position().slots;
  const uint32_t taken = writer.taken().slots;
  if (taken == written && member.stream_.formed()) member.assured_ = written;
  if (member.assured_ == written) return;

  const Clock::time_point now = Clock::now();
  if (std::exchange(member.seen_taken_, taken) != taken) {
    member.untaken_since_ = now;
  } else if (now - member.untaken_since_ > kStreamPatience) {
    member.stream_.interrupt();
    member.assured_ = written;
    member.ring_->wake_peer();
    if (!member.transport_.failed()) assure(member);
  }
}

// Returns it, as a Poller has it.
uint32_t Progress::publish_processor() noexcept {
  const uint32_t processor = sched_getcpu() + 1;
  if (!in_handler_ && poller_->processor.load(std::memory_order_relaxed) != processor)
    poller_->processor.store(processor, std::memory_order_relaxed);
  return processor;
}

bool Progress::shares_processor(const Member& member) noexcept {
  const uint32_t processor = publish_processor();
  return processor != 0 && member.ring_->peer_poller().processor.load(std::memory_order_relaxed) == processor;
}

// False, with nothing done, unless the frame has gone.
bool Progress::post_to_ring(Member& member, const PlainRequest& request) noexcept {
  Transport& transport = member.transport_;
  if (member.ring_ == nullptr || transport.failed()) return false;
  transport.set_asking(armed_ != 0);
  if (!transport.post_at_once(*member.ring_, request)) return false;
  activate(member);
  finish_ring_post(member);
  return true;
}

void Progress::posted_to_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  RingChannel& ring = *member.ring_;
  transport.set_asking(armed_ != 0);
  // A peer that polls answers a read sooner than the kernel copies it.
  transport.requester().read_with(ring.peer_poller().session == 0 ? ring.direct_reader() : nullptr);
  transport.transmit();
  finish_ring_post(member);
}

inline void Progress::finish_ring_post(Member& member) noexcept {
  Transport& transport = member.transport_;
  const Requester& requester = transport.requester();
  note_busy(member, std::exchange(member.answered_, false) ? kWaitForAnswer : 1);
  follow_up(member);
  if (requester.in_flight() % kPostsPerReceipt == kPostsPerReceipt - 1 && !transport.failed()) [[unlikely]] {
    check_receipt(member);
    if (transport.output_unfinished() && !transport.failed()) move_ring(member);
  }
  report(member);
}

[[gnu::noinline, gnu::flatten]] bool Progress::move_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  bool moved = take_from_ring(member);
  if (transport.output_due() && !transport.failed()) {
    moved |= transport.transmit();
    follow_up(member);
  }
  if (!moved) return false;
  const bool waits = transport.requester().in_flight() != 0 && !transport.answered();
  note_busy(member, waits ? kReceiptInterval : kWaitForAnswer);
  polls_moved_ |= !in_handler_;
  return true;
}

bool Progress::visit_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  ++visits_;
  if (transport.answered()) transport.complete_answered();
  const bool due = member.ring_->has_input() || transport.input_waits() || transport.output_due();
  bool moved = due && move_ring(member);
  if (session_ != 0 && !in_handler_) [[likely]] {
    if (!moved && (++member.idle_visits_ >= member.next_check_ || member.transport_.requester().full())) {
      moved = check_ring(member);
    } else if (!due) {
      return false;
    }
  } else {
    moved |= leave_ring(member);
  }
  report(member);
  return moved;
}

// Completes what the receipt allows, and sends what was waiting for that. True if anything completed.
bool Progress::collect_from_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  const uint32_t in_flight = transport.requester().in_flight();
  if (!transport.requester().awaits_acknowledgement() &&
      member.assured_ == member.ring_->writer().position().slots)
    return false;
  check_receipt(member);
  const bool completed = transport.requester().in_flight() != in_flight;
  if (transport.output_unfinished() && !transport.failed()) move_ring(member);
  return completed;
}

// Now and then during a session, while the ring is idle.
[[gnu::noinline]] bool Progress::check_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  RingChannel& ring = *member.ring_;
  if (transport.failed()) return false;
  const bool receipt_due = member.idle_visits_ >= member.receipt_due_ || transport.requester().full();
  if (receipt_due && collect_from_ring(member)) {
    note_busy(member, receipt_interval(transport.requester().in_flight()));
    return true;
  }
  const bool gives_way = member.idle_visits_ >= kCheckInterval && shares_processor(member);
  if (gives_way) lane_.yield_after_unlock();
  const uint32_t in_flight = receipt_due ? transport.requester().in_flight() : 0;
  member.next_check_ = member.idle_visits_ + (gives_way        ? kReceiptInterval
                                              : in_flight != 0 ? receipt_interval(in_flight)
                                                               : kCheckInterval);

  if (visits_ - member.last_busy_ < kVisitsBeforeParking || member.stream_.formed() || transport.failed())
    return false;
  // Nobody is going to read the receipt of a parked ring.
  if (transport.unasked()) transport.ask();
  assure(member);
  if (ring.peer_stalled()) ring.wake_peer();
  if (ring.park(member.number_) && !has_work(member)) deactivate(member);
  return false;
}

// Ends a visit that no poll is expected to follow.
[[gnu::noinline]] bool Progress::leave_ring(Member& member) noexcept {
  Transport& transport = member.transport_;
  if (transport.failed()) return false;
  const bool completed = collect_from_ring(member);
  follow_up(member);
  if (session_ == 0) member.ring_->park(member.number_);
  if (has_work(member)) {
    continue_later();
  } else if (session_ == 0 && !transport.unasked() && !member.stream_.formed() &&
             (visits_ - member.last_busy_ >= kVisitsBeforeParking || !shares_processor(member))) {
    deactivate(member);
  }
  return completed;
}

// The peer wakes a writer that is out of room only when that writer's polls have failed to come.
void Progress::ring_woken(Member& member) noexcept {
  if (member.ring_->stalled() && loop_.on_event_thread()) member.stream_.refute();
  activate(member);
  serve();
}

// True if a visit is due. The tick may have interrupted the very thread that would take the frames, so
// it judges only those that were there at the last tick.
bool Progress::tick_ring(Member& member) noexcept {
  if (!member.stream_.formed()) return false;
  RingWriter& writer = member.ring_->writer();
  if (member.transport_.has_output()) member.transport_.ask();
  writer.read_receipt();
  const uint32_t written = writer.position().slots;
  const uint32_t earlier = std::exchange(member.written_at_tick_, written);
  if (written != earlier) member.last_frame_ = Clock::now();
  if (written - writer.taken().slots > written - earlier) {
    member.stream_.refute();
    member.assured_ = written;
    member.ring_->wake_peer();
  } else if (written == earlier) {
    member.stream_.interrupt();
    member.assured_ = written;
  } else {
    member.stream_.reward();
  }
  return has_work(member) || !member.stream_.formed();
}

}  // namespace dapl::soft
