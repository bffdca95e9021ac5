#include "soft/shm/ring_channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace dapl::soft {
namespace {

constexpr FrameChannel::Traits kRingTraits{.max_payload = Ring::kMaxPayload, .first_count = kFirstCount};

// In a one-way run of frames the writer claims its slots ahead, so that it does not wait for each in turn.
constexpr uint32_t kOneWayRun = 4;
constexpr uint32_t kSlotsClaimedAhead = 4;

constexpr std::chrono::milliseconds kWakeUpRetryDelay{1};

size_t own_index(RingChannel::Role role) { return role == RingChannel::Role::Active ? 0 : 1; }

}  // namespace

RingChannel::RingChannel(Loop& loop, const Lane& lane, Role role, Mapping memory,
                         std::shared_ptr<Mapping> peer_pollers)
    : FrameChannel(kRingTraits),
      memory_(std::move(memory)),
      ours_(memory_.as<SharedConnection>()->sides[own_index(role)]),
      theirs_(memory_.as<SharedConnection>()->sides[1 - own_index(role)]),
      peer_pollers_(peer_pollers->as<PollerTable::Pollers>()),
      writer_(memory_.as<SharedConnection>()->rings[own_index(role)]),
      reader_(memory_.as<SharedConnection>()->rings[1 - own_index(role)]),
      reclaimer_(lane, writer_),
      peer_table_(std::move(peer_pollers)),
      watch_(loop, lane, [this] { socket_ready(); }),
      wake_again_(lane, [this] { send_wake_up(); }) {}

bool RingChannel::try_reading(pid_t peer, const ReadInvitation& invitation) {
  if (!direct_reader_.emplace(peer, invitation, theirs_.closed).probe()) direct_reader_.reset();
  return direct_reader_.has_value();
}

void RingChannel::start(std::function<void()> woken) {
  woken_ = std::move(woken);
  watch_.start(socket_.get());
}

void RingChannel::stop() noexcept {
  ours_.closed = 1;
  watch_.stop();
  wake_again_.stop();
  reclaimer_.stop();
}

void RingChannel::socket_ready() noexcept {
  std::array<char, 64> wake_ups;
  const ssize_t count = recv(socket_.get(), wake_ups.data(), wake_ups.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
    watch_.stop();
    begin_closing();
  }
  ours_.waking = 0;
  woken_();
}

// Both sides store, fence and then load, so either we see the peer's frame here or it sees us parked.
bool RingChannel::park(uint32_t number) noexcept {
  if (ours_.parked != number + 1) ours_.parked = number + 1;
  return !has_input();
}

// The same again: either the peer sees the mark as its session ends, or we see that the session has ended.
[[gnu::noinline]] void RingChannel::unpark_peer() noexcept {
  const uint32_t parked = theirs_.parked.exchange(0);
  if (parked == 0) return;
  Poller& poller = peer_poller();
  poller.mark(parked - 1);
  if (poller.session == 0) wake_peer();
}

// After any failure but a shortage of memory, the peer has wake-ups enough waiting, or has gone.
void RingChannel::send_wake_up() noexcept {
  const char wake_up = 0;
  const long sent = syscall(SYS_sendto, socket_.get(), &wake_up, sizeof wake_up, MSG_NOSIGNAL, nullptr, 0);
  if (sent < 0 && (errno == ENOMEM || errno == ENOBUFS)) wake_again_.start(kWakeUpRetryDelay);
}

bool RingChannel::next(Frame& frame) noexcept {
  if (!reader_.ready()) return closing_ && next_at_end(frame);
  // In a long transfer the writer is waiting for this room.
  if (reader_.bytes_kept() >= Ring::kMaxPayload) reader_.give_back(false);
  set_at_hand(reader_.take(frame));
  if (is_request(frame.type)) run_written_ /= 2;
  if (at_hand() != nullptr) [[likely]] {
    return true;
  }
  set_end({Ending::Broken, "the peer put a frame of impossible size in shared memory"});
  return false;
}

bool RingChannel::next_at_end(Frame& frame) noexcept {
  if (!last_word_) {
    set_end(kClosedByPeer);
    return false;
  }
  frame = *std::exchange(last_word_, std::nullopt);
  return true;
}

size_t RingChannel::read(std::byte* to, size_t size) noexcept {
  if (to != nullptr) copy_bytes(to, at_hand(), size);
  set_at_hand(at_hand() + size);
  return size;
}

void RingChannel::publish(uint32_t acknowledged, bool frame_pending) noexcept {
  reader_.acknowledge(acknowledged);
  reader_.give_back(frame_pending);
}

size_t RingChannel::write(const Frame& frame, Pieces payload, size_t /*from*/, bool /*last*/) noexcept {
  if (!writer_.write(frame, payload)) return 0;
  if (theirs_.parked != 0) [[unlikely]] {
    unpark_peer();
  }
  run_written_ = std::min(run_written_ + 1, 4 * kOneWayRun);
  if (run_written_ >= kOneWayRun) writer_.prefetch_slot(kSlotsClaimedAhead);
  if (frame.size > Ring::kSlotPayload) reclaimer_.note_write();
  return sizeof frame + frame.size;
}

void RingChannel::begin_closing() noexcept {
  if (std::exchange(closing_, true)) return;
  const uint32_t verdict = writer_.verdict();
  last_word_ = {.type = verdict != DAT_DTO_SUCCESS ? FrameType::Fault : FrameType::Acknowledge,
                .acknowledged = writer_.read_receipt(),
                .value = verdict};
}

void RingChannel::write_last(const Frame& frame) noexcept {
  reader_.acknowledge(frame.acknowledged);
  reader_.pass_verdict(frame.value);
}

}  // namespace dapl::soft
