// The reader's side of RingPoller, and which rings a poll looks at.
#include "soft/poll/ring_poller.h"

#include <algorithm>
#include <bit>

namespace dapl::soft {
namespace {

// In polls that find no frame: a poller gives way to a peer on its own processor after the first, and stops
// looking at the ring after the second.
constexpr uint32_t kRingPollsBeforeYielding = 48;
constexpr uint32_t kPollsBeforeIdle = 4096;

}  // namespace

void RingPoller::reserve(size_t more) {
  const size_t room = std::bit_ceil(rings_.size() + more);
  rings_.reserve(room);
  free_numbers_.reserve(room);
}

void RingPoller::add(PolledRing& ring) noexcept {
  if (free_numbers_.empty()) {
    free_numbers_.push_back(rings_.size());
    rings_.push_back(nullptr);
  }
  ring.poller_ = this;
  ring.number_ = free_numbers_.back();
  free_numbers_.pop_back();
  rings_[ring.number_] = &ring;
  ring.channel_.set_poller(number_);
  deactivate(ring);
  if (ring.is_linked()) services_.defer();
}

void RingPoller::absorb(RingPoller& other) noexcept {
  // Their streams end first, since the other watchdog is about to go.
  while (other.active_count_ != 0) other.deactivate(*other.active_[0]);
  other.ready_.clear();
  for (PolledRing* ring : std::exchange(other.rings_, {})) {
    if (ring != nullptr) add(*ring);
  }
  other.free_numbers_.clear();
}

void RingPoller::remove(PolledRing& ring) noexcept {
  ring.streaming_ = false;
  if (!ring.transport_.failed()) read_index(ring);
  take_from_array(ring);
  ring.unlink();
  rings_[ring.number_] = nullptr;
  free_numbers_.push_back(ring.number_);
}

// Rule 1.
[[gnu::noinline]] void RingPoller::prepare_poll() noexcept {
  publish_processor();
  if (!std::exchange(polling_, true)) shared_.polling = 1;
  admit_ready(kMostActive / 2);
  must_prepare_ = !ready_.empty();
}

void RingPoller::publish_processor() noexcept {
  const uint32_t processor = services_.processor();
  if (shared_.processor != processor) shared_.processor.store(processor, std::memory_order_relaxed);
}

void RingPoller::clear_polling() noexcept {
  must_prepare_ = true;
  if (std::exchange(polling_, false)) shared_.polling = 0;
}

void RingPoller::arm() noexcept {
  armed_ = true;
  clear_polling();
  shared_.processor.store(0, std::memory_order_relaxed);
  const std::array<PolledRing*, kMostActive> rings = active_;
  for (PolledRing* ring : std::span(rings).first(active_count_)) settle(*ring);
  serve();
}

void RingPoller::woken(PolledRing& ring) noexcept {
  must_prepare_ = true;  // the peer may have waited in vain because our consumer has moved to its processor
  enqueue(ring);
  serve();
}

// A writer counts its frames as seen to once it has woken us, so this goes on until no work is left.
void RingPoller::serve() noexcept {
  in_handler_ = true;
  admit_ready(kMostActive / 2);
  visit_from(0);
  in_handler_ = false;
  if (!ready_.empty() || std::ranges::any_of(active(), &PolledRing::has_work)) services_.defer();
}

// The ring at `first` has a frame, or is due for a visit. This has the fast paths for both.
[[gnu::noinline, gnu::flatten]] bool RingPoller::poll_from(size_t first) noexcept {
  PolledRing& ring = *active_[first];
  const bool has_frame = ring.polls_until_visit_ != 0;
  if (!(has_frame ? take_small(ring) : visit_idle(ring))) return visit_from(first);
  return (first + 1 < active_count_ && visit_from(first + 1)) || has_frame;
}

// True if there was nothing to do but to count the polls, and the ring is still in its place.
inline bool RingPoller::visit_idle(PolledRing& ring) noexcept {
  if (ring.has_work() || ring.transport_.requester().size() != 0 || ring.transport_.output_due() ||
      ring.idle_polls_ + kPollsPerVisit >= kPollsBeforeIdle)
    return false;
  ring.polls_until_visit_ = kPollsPerVisit;
  count_idle_polls(ring);
  return true;
}

// True if it has taken frames, and they have left nothing else to do.
inline bool RingPoller::take_small(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  if (transport.failed() || !transport.receive_small(ring.channel_)) return false;
  ring.channel_.reader().acknowledge(transport.responder().executed());
  ring.channel_.reader().give_back_slots();
  ring.idle_polls_ = 0;
  // The frames have brought the acknowledgements that a visit would look for.
  ring.polls_until_visit_ = ring.streaming_ || !transport.requester().awaits_ack() ? kPollsPerVisit : 1;
  if (transport.failed() || transport.output_due()) [[unlikely]] {
    send(ring);
  }
  return true;
}

// Visits the rings that are due, until it has moved one batch of bytes.
[[gnu::noinline]] bool RingPoller::visit_from(size_t first) noexcept {
  // A visit can change the array.
  const std::array<PolledRing*, kMostActive> rings = active_;
  bool moved = false;
  uint32_t bytes = 0;
  for (size_t i = first, count = active_count_; i < count; ++i) {
    PolledRing& ring = *rings[i];
    if (bytes >= Transport::kBatchBytes) {
      // Those that were not reached go first next time.
      std::rotate(active().begin(), std::ranges::find(active(), &ring), active().end());
      break;
    }
    if (in_handler_ ? !ring.has_work() : !ring.channel_.has_frame() && ring.polls_until_visit_ > 1) {
      if (!in_handler_) --ring.polls_until_visit_;
      continue;
    }
    const uint32_t before = ring.transport_.bytes_handled();
    moved |= visit(ring);
    bytes += ring.transport_.bytes_handled() - before;
  }
  return moved;
}

bool RingPoller::take_input(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  if (ring.stopped() || !(ring.channel_.has_input() || transport.input_waits())) return false;
  const bool received = transport.receive();
  RingReader& reader = ring.channel_.reader();
  reader.acknowledge(transport.responder().executed());
  reader.give_back(transport.input_waits());
  if (transport.take_ack_request()) {
    reader.fence_index();
    transport.acknowledge();
  }
  return received;
}

bool RingPoller::visit(PolledRing& ring) noexcept {
  Transport& transport = ring.transport_;
  bool moved = take_input(ring);
  if (!moved && !ring.stopped()) moved = read_index(ring);
  if (transport.output_due() && !ring.stopped()) moved |= transport.transmit();
  follow_up(ring);
  if (moved) {
    ring.idle_polls_ = 0;
  } else if (ring.active_ && !in_handler_) {
    count_idle_polls(ring);
  }
  return moved;
}

// Rule 6.
[[gnu::noinline]] void RingPoller::count_idle_polls(PolledRing& ring) noexcept {
  ring.idle_polls_ += ring.polls_until_visit_;
  if (ring.idle_polls_ >= kPollsBeforeIdle && !ring.streaming_) return deactivate(ring);
  if (ring.idle_polls_ <= kRingPollsBeforeYielding) return;
  publish_processor();
  if (shares_processor(ring)) services_.yield();
}

void RingPoller::enqueue(PolledRing& ring) noexcept {
  if (ring.active_ || ring.is_linked()) return;
  ready_.push_back(ring);
  must_prepare_ = true;
}

void RingPoller::admit_ready(size_t most) noexcept {
  if (shared_.any_ready()) {
    shared_.take_ready([this](size_t number) {
      for (; number < rings_.size(); number += Poller::kBits) {
        if (rings_[number] != nullptr && !rings_[number]->channel_.is_idle()) enqueue(*rings_[number]);
      }
    });
  }
  for (; most != 0 && !ready_.empty(); --most) activate(ready_.front());
}

// The ring that makes way is the one that has been idle longest, or else has been in the array longest.
void RingPoller::activate(PolledRing& ring) noexcept {
  while (active_count_ == kMostActive && !ring.active_)
    deactivate(**std::ranges::max_element(active_.rbegin(), active_.rend(), {}, &PolledRing::idle_polls_));
  if (ring.active_) return;
  ring.unlink();
  std::shift_right(active_.begin(), active_.begin() + ++active_count_, 1);
  active_[0] = &ring;
  ring.active_ = true;
  ring.idle_polls_ = 0;
  ring.polls_until_visit_ = 1;
}

void RingPoller::deactivate(PolledRing& ring) noexcept {
  take_from_array(ring);
  settle(ring);
  ring.channel_.set_idle(ring.number_);
  if (ring.has_work()) enqueue(ring);
}

void RingPoller::take_from_array(PolledRing& ring) noexcept {
  if (!std::exchange(ring.active_, false)) return;
  std::shift_left(std::ranges::find(active(), &ring), active().end(), 1);
  --active_count_;
}

}  // namespace dapl::soft
