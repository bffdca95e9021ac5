#include "soft/shm/ring_channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace dapl::soft {
namespace {

constexpr Channel::Traits kRingTraits{.max_payload = Ring::kMaxPayload,
                                      .polls_before_acknowledging = 16,
                                      .polls_before_parking = 4096,
                                      .smallest_offer = 128U << 10};

// In a one-way stream, a reader that keeps looking at the next slot takes that line from the writer just as
// it is needed. So the writer claims its slots ahead, and a reader that has caught up looks away briefly.
constexpr uint32_t kStreamLength = 4;
constexpr uint32_t kSlotsClaimedAhead = 4;
constexpr uint32_t kRestingPolls = 24;

constexpr std::chrono::milliseconds kWakeUpRetryDelay{1};

size_t own_index(RingChannel::Role role) { return role == RingChannel::Role::Active ? 0 : 1; }

}  // namespace

RingChannel::RingChannel(Loop& loop, Progress& progress, const Descriptor& socket, Role role, Mapping memory,
                         std::shared_ptr<Mapping> peer_bells)
    : Channel(kRingTraits),
      progress_(progress),
      socket_(socket),
      memory_(std::move(memory)),
      peer_bells_(std::move(peer_bells)),
      ours_(memory_.as<SharedConnection>()->sides[own_index(role)]),
      theirs_(memory_.as<SharedConnection>()->sides[1 - own_index(role)]),
      writer_(memory_.as<SharedConnection>()->rings[own_index(role)]),
      reader_(memory_.as<SharedConnection>()->rings[1 - own_index(role)]),
      watch_(loop, [this] { socket_ready(); }),
      wake_again_(loop, [this] { send_wake_up(); }),
      sweeper_(loop, writer_, reader_) {}

RingChannel::~RingChannel() {
  if (owner_ != nullptr) progress_.bells().release(bell_);
}

int RingChannel::try_cross_copy(Gates& gates, pid_t peer, const CopyOffer& offer) {
  gates.add(keeper_.emplace(ours_.gate, peer));
  const int refusal = copier_.emplace(theirs_.gate, socket_, peer, offer).probe();
  if (refusal != 0) copier_.reset();
  return refusal;
}

void RingChannel::start(Pollable& owner) {
  bell_ = progress_.bells().assign(owner);
  owner_ = &owner;
  watch_.start(socket_.get());
}

void RingChannel::socket_ready() noexcept {
  std::array<char, 64> wake_ups;
  const ssize_t count = recv(socket_.get(), wake_ups.data(), wake_ups.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
    watch_.stop();
    begin_closing();
  }
  progress_.serve(*owner_);
}

// Both sides store, fence and then load, so either we see the peer's frame here or it sees us parked.
bool RingChannel::park() noexcept {
  rest_ = 0;
  rest_due_ = false;
  ours_.parked = bell_ + 1;
  if (!reader_.ready() && !writer_.unblocked() && !closing_) {
    if (watch_.running()) sweeper_.note_rest();
    return true;
  }
  ours_.parked.store(0, std::memory_order_relaxed);
  return false;
}

inline void RingChannel::notify() noexcept {
  if (theirs_.parked != 0) [[unlikely]]
    wake_peer();
}

void RingChannel::wake_peer() noexcept {
  const uint32_t parked = theirs_.parked.exchange(0);
  if (parked != 0 && !peer_bells_->as<BellPage>()->ring(parked - 1)) send_wake_up();
}

// After any failure but a shortage of memory, the peer has wake-ups enough waiting, or has gone.
void RingChannel::send_wake_up() noexcept {
  const char wake_up = 0;
  const long sent = syscall(SYS_sendto, socket_.get(), &wake_up, sizeof wake_up, MSG_NOSIGNAL, nullptr, 0);
  if (sent < 0 && (errno == ENOMEM || errno == ENOBUFS)) wake_again_.start(kWakeUpRetryDelay);
}

bool RingChannel::next(Frame& frame) noexcept {
  if (rest_ != 0) {
    --rest_;
    return false;
  }
  if (!reader_.ready()) {
    if (closing_) return next_at_end(frame);
    if (std::exchange(rest_due_, false)) rest_ = kRestingPolls;
    return false;
  }
  if (!closing_ && reader_.release()) notify();
  show(reader_.take(frame));
  if (shown() == nullptr)
    set_end({Ending::Broken, "the peer put a frame of impossible size in shared memory"});
  if (frame.type != FrameType::Acknowledge) {
    run_written_ = 0;
    rest_due_ = ++run_read_ >= kStreamLength;
  }
  return shown() != nullptr;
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
  if (to != nullptr) copy_bytes(to, shown(), size);
  show(shown() + size);
  return size;
}

size_t RingChannel::write(const Frame& frame, Pieces payload, size_t /*from*/) noexcept {
  bequeath(frame.acknowledged);  // counts wrap, so a last word must never be far behind
  if (!writer_.write(frame, payload)) return 0;
  notify();
  if (frame.type != FrameType::Acknowledge) {
    run_read_ = 0;
    if (++run_written_ >= kStreamLength) writer_.prefetch(kSlotsClaimedAhead);
  }
  return sizeof frame + frame.size;
}

void RingChannel::begin_closing() noexcept {
  if (std::exchange(closing_, true)) return;
  rest_ = 0;
  const uint32_t verdict = theirs_.verdict;
  last_word_ = {.type = verdict != DAT_DTO_SUCCESS ? FrameType::Fault : FrameType::Acknowledge,
                .acknowledged = theirs_.acknowledged,
                .value = verdict};
}

void RingChannel::write_last(const Frame& frame) noexcept {
  ours_.acknowledged = frame.acknowledged;
  ours_.verdict = frame.value;
}

void RingChannel::bequeath(uint32_t acknowledged) noexcept {
  ours_.acknowledged.store(acknowledged, std::memory_order_release);
}

}  // namespace dapl::soft
