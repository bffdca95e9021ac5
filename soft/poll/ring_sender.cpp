// The writer's side of RingPoller: seeing to it that a frame is taken, and that its acknowledgement is found.
#include <algorithm>

#include "soft/poll/ring_poller.h"

namespace dapl::soft {
namespace {

// How long a frame may lie untaken before the peer is woken. The first is a few times what a polling peer
// needs. Each frame that has gone without a wake-up adds a microsecond, up to what a wake-up costs the two
// ends.
constexpr std::chrono::microseconds kLeastReaderTimeout{1};
constexpr std::chrono::microseconds kMostReaderTimeout{40};
constexpr uint32_t kBytesCopiedPerMicrosecond = 4096;

}  // namespace

void RingPoller::post(PolledRing& ring, const PlainRequest& request) noexcept {
  Transport& transport = ring.transport_;
  if (transport.post_whole(request)) {
    if (!stream_goes_on(ring, transport.requester())) after_post(ring);
    return;
  }
  transport.requester().add(request);
  transport.resume_output();
  send(ring);
}

[[gnu::noinline]] void RingPoller::after_post(PolledRing& ring) noexcept {
  // A consumer that only posts has its input taken and the consumer index read for it.
  if (ring.streaming_) {
    take_input(ring);
    if (!ring.stopped()) read_index(ring);
  }
  send(ring);
}

[[gnu::noinline]] void RingPoller::send(PolledRing& ring) noexcept {
  if (ring.transport_.output_due() && !ring.stopped()) ring.transport_.transmit();
  activate(ring);
  ring.idle_polls_ = 0;
  follow_up(ring);
}

// Rules 4 and 5. True if a request has completed.
bool RingPoller::read_index(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  RingWriter& writer = ring.channel_.writer();
  const uint32_t in_flight = transport.requester().in_flight();
  if (!transport.requester().awaits_ack() && ring.settled_ == ring.written()) return false;
  transport.acknowledged_up_to(writer.read_index());
  if (writer.all_taken()) {
    ring.settled_ = ring.written();
    if (transport.output_blocked()) transport.resume_output();
  }
  if (ring.streaming_ && reader_has_stalled(ring)) {
    ring.woke_at_ = ring.written();  // it has had its time
    settle(ring);
  }
  return transport.requester().in_flight() != in_flight;
}

bool RingPoller::reader_has_stalled(PolledRing& ring) noexcept {
  const uint32_t taken = ring.channel_.writer().taken().slots;
  if (std::exchange(ring.seen_taken_, taken) != taken || taken == ring.written()) {
    ring.unmoved_since_ = {};
    return false;
  }
  const Clock::time_point now = services_.now();
  if (ring.unmoved_since_ == Clock::time_point()) ring.unmoved_since_ = now;
  return now - ring.unmoved_since_ > kMostReaderTimeout;
}

// Ends every post and visit. Rule 3 is here.
void RingPoller::follow_up(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  const bool wrote = ring.settled_ != ring.written();
  const bool may_stream = wrote && !armed_ && !in_handler_ && ring.channel_.peer_is_polling();
  // A peer on our own processor cannot take a frame while we wait for it.
  if (!ring.streaming_ && may_stream && shares_processor(ring)) begin_stream(ring, services_.now());
  if (!ring.streaming_ || (wrote && !ring.channel_.peer_is_polling())) {
    if (settle(ring) && may_stream && ring.written() - ring.counted_from_ >= kStreamLength) {
      const Clock::time_point now = services_.now();
      if (now - std::exchange(ring.counted_since_, now) < kPeriod) begin_stream(ring, now);
      ring.counted_from_ = ring.written();
    }
  }
  if (ring.stopped()) return transport.owner().transport_stopped();

  if (ring.streaming_ && transport.output_due() && !in_handler_) ring.output_tried_at_ = services_.now();

  const Requester& requester = transport.requester();
  const bool urgent =
      transport.output_due() || transport.input_waits() ||
      (requester.awaits_ack() && (!ring.streaming_ || requester.full() || requester.has_unsent()));
  // In a stream a post must not put the next visit off.
  const bool counting = ring.streaming_ && ring.polls_until_visit_ > 1;
  if (urgent || !counting) ring.polls_until_visit_ = urgent ? 1 : kPollsPerVisit;
}

void RingPoller::begin_stream(PolledRing& ring, Clock::time_point now) noexcept {
  if (!ring.back_off_.allows_stream(now)) return;
  ring.streaming_ = true;
  ring.index_is_near_ = shares_processor(ring);
  ring.peer_polling_ = &ring.channel_.peer_poller().polling;
  ring.counted_from_ = ring.written();
  ring.counted_since_ = now;
  ring.unmoved_since_ = {};
  services_.set_watchdog(true);
}

// Ends a stream, and leaves nothing that depends on another call by either consumer. False if that took a
// wake-up, of the peer or of our own event thread.
bool RingPoller::settle(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  ring.streaming_ = false;
  const bool batch_was_full = transport.output_due();
  bool taken = wait_or_wake(ring);
  // What has come while we waited may call for an answer.
  if (!batch_was_full && transport.output_ready() && !ring.stopped()) {
    transport.transmit();
    taken &= wait_or_wake(ring);
  }
  if (transport.output_ready() || ring.has_unsettled_frames() || ring.stopped()) services_.defer();
  return taken;
}

// Rule 2, and the requests of rule 5. False if it has woken the peer.
bool RingPoller::wait_or_wake(PolledRing& ring) noexcept {
  if (ring.stopped()) return true;
  Transport& transport = ring.transport_;
  const auto needs_frame = [&] {
    const Requester& requester = transport.requester();
    return ring.ack_requested_ != ring.written() &&
           (transport.output_blocked() ||
            (requester.awaits_ack() && (armed_ || !ring.active_ || requester.has_unsent())));
  };
  bool taken = ring.settled_ == ring.written();
  if (!taken || needs_frame()) taken = wait_for_reader(ring);
  if (ring.stopped()) return true;
  if (needs_frame() && transport.request_ack()) {
    ring.ack_requested_ = ring.written();
    taken = taken && wait_for_reader(ring);
  }
  ring.settled_ = ring.written();
  if (taken) return true;
  if (ring.channel_.wake_peer_before_reading()) ring.woke_at_ = ring.written();
  ring.counted_from_ = ring.written();
  ring.counted_since_ = services_.now();
  take_input(ring);
  if (ring.channel_.has_input() || transport.input_waits()) services_.defer();
  return false;
}

// True once the reader has taken every frame. We take input meanwhile, because the peer may be waiting in the
// same way, for us or for a third rank that waits for us.
bool RingPoller::wait_for_reader(PolledRing& ring) noexcept {
  const RingChannel& channel = ring.channel_;
  const RingWriter& writer = channel.writer();
  const bool worth_waiting =
      channel.peer_is_polling() && !channel.peer_is_waking() && !shares_processor(ring);
  const std::chrono::microseconds timeout = std::min(
      kLeastReaderTimeout + std::chrono::microseconds(ring.written() - ring.woke_at_), kMostReaderTimeout);
  Clock::time_point deadline;
  uint32_t taken = 0;
  uint32_t bytes = 0;
  bool took_any = false;
  for (size_t turn = 0;; ++turn) {
    admit_ready(kMostActive - active_count_ > 1 ? 1 : 0);
    PolledRing& other = active_count_ != 0 ? *active_[turn % active_count_] : ring;
    const bool has_input = other.channel_.has_input() || other.transport_.input_waits();
    read_index(ring);
    // Two ends that exchange several frames stay in step if each wait takes one of the other's. If one got
    // ahead, it would be gone by the time of the other's last.
    if (writer.all_taken()) {
      if (!took_any && worth_waiting) take_input(ring);
      return writer.all_taken();
    }
    if (!worth_waiting || ring.stopped()) return false;
    const Clock::time_point now = services_.now();
    // Each step of the reader earns it more time, and a ring holds few such steps.
    if (const uint32_t before = std::exchange(taken, writer.taken().bytes);
        turn == 0 ||
        (static_cast<int32_t>(taken - before) > 0 && writer.position().bytes - taken <= Ring::kDataSize)) {
      const uint32_t step = std::min(writer.position().bytes - taken, Ring::kMaxPayload);
      deadline = now + timeout + std::chrono::microseconds(step / kBytesCopiedPerMicrosecond);
    } else if (now > deadline) {
      return false;
    }

    const uint32_t before = other.transport_.bytes_handled();
    if (has_input && bytes < Transport::kBatchBytes && take_input(other)) {
      took_any |= &other == &ring;
      bytes += other.transport_.bytes_handled() - before;
      other.idle_polls_ = 0;
      other.polls_until_visit_ = 1;
      // An answer that has been written, or is due, needs a visit in its turn.
      const bool unfinished =
          other.transport_.output_due() || other.stopped() || other.has_unsettled_frames();
      if (&other != &ring && unfinished) services_.defer();
    }
    if (ring.stopped()) return false;
    cpu_relax();
  }
}

bool RingPoller::shares_processor(const PolledRing& ring) const noexcept {
  const uint32_t processor = ring.channel_.peer_poller().processor.load(std::memory_order_relaxed);
  return processor != 0 && processor == services_.processor();
}

// Rules 3 and 4.
void RingPoller::watchdog() noexcept {
  const Clock::time_point now = services_.now();
  const std::array<PolledRing*, kMostActive> rings = active_;
  for (PolledRing* ring : std::span(rings).first(active_count_)) {
    // A stream that has only just begun, or a period after one that ran late, says nothing yet.
    if (!ring->streaming_ || now - ring->counted_since_ < kPeriod / 2) continue;
    ring->counted_since_ = now;
    if (ring->written() - std::exchange(ring->counted_from_, ring->written()) >= kStreamLength) continue;
    const bool output_left = ring->transport_.output_due();
    // A long transfer can be too slow for a stream although the calls go on.
    const bool calls_go_on = now - ring->output_tried_at_ < kPeriod / 4;
    if ((!settle(*ring) || output_left) && !calls_go_on) ring->back_off_.note_rescue(now);
    ring->polls_until_visit_ = 1;
  }
  services_.set_watchdog(std::ranges::any_of(active(), &PolledRing::streaming_));
}

}  // namespace dapl::soft
