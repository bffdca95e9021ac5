#include "soft/shm/ring_channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace dapl::soft {
namespace {

constexpr std::chrono::milliseconds kWakeUpRetryDelay{1};
constexpr uint32_t kPollerMask = std::tuple_size_v<PollerTable::Pollers> - 1;

// Stands for the Pollers of a peer whose table we lack.
Poller never_polling;

SharedConnection& shared_part(const RingChannel::Memory& memory) {
  return *memory.connection.as<SharedConnection>();
}
size_t own_index(const RingChannel::Memory& memory) {
  return memory.role == RingChannel::Role::Active ? 0 : 1;
}

}  // namespace

RingChannel::RingChannel(Loop& loop, const Lane& lane, Memory memory, Descriptor socket)
    : FrameChannel(Ring::kMaxPayload),
      reader_(shared_part(memory).rings[1 - own_index(memory)]),
      writer_(shared_part(memory).rings[own_index(memory)]),
      ours_(shared_part(memory).sides[own_index(memory)]),
      theirs_(shared_part(memory).sides[1 - own_index(memory)]),
      peer_pollers_(memory.peer_pollers ? memory.peer_pollers->as<Poller>() : &never_polling),
      peer_poller_mask_(memory.peer_pollers ? kPollerMask : 0),
      memory_(std::move(memory)),
      reclaimer_(lane, writer_),
      socket_(std::move(socket)),
      watch_(loop, lane, [this] { socket_ready(); }),
      wake_again_(lane, [this] { send_wake_up(); }) {}

void RingChannel::start(std::function<void()> woken) {
  woken_ = std::move(woken);
  watch_.start(socket_.get());
}

void RingChannel::stop() noexcept {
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
  ours_.waking.exchange(0);
  woken_();
}

[[gnu::noinline]] void RingChannel::set_peers_ready_bit() noexcept {
  if (const uint32_t idle = theirs_.idle.exchange(0); idle != 0) peer_poller().set_ready(idle - 1);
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
  if (at_hand() != nullptr) [[likely]] {
    return true;
  }
  set_end({Ending::Broken, "the peer put a frame of impossible size in shared memory"});
  return false;
}

bool RingChannel::next_at_end(Frame& frame) noexcept {
  if (!final_ack_) {
    set_end(theirs_.closed != 0 ? kDisconnected : kVanished);
    return false;
  }
  frame = *std::exchange(final_ack_, std::nullopt);
  return true;
}

size_t RingChannel::read(std::byte* to, size_t size) noexcept {
  if (to != nullptr) copy_bytes(to, at_hand(), size);
  set_at_hand(at_hand() + size);
  return size;
}

size_t RingChannel::write(const Frame& frame, Pieces payload, size_t /*from*/) noexcept {
  if (!writer_.write(frame, payload)) return 0;
  announce();
  if (frame.size > Ring::kSlotPayload && !memory_.reserved) reclaimer_.note_write();
  // A peer that sleeps can wake up while the rest of a long transfer is being copied.
  if (frame.size == Ring::kMaxPayload && !peer_is_polling()) wake_peer();
  return sizeof frame + frame.size;
}

void RingChannel::begin_closing() noexcept {
  if (std::exchange(closing_, true)) return;
  const uint32_t status = writer_.error_status();
  final_ack_ = {.type = status != DAT_DTO_SUCCESS ? FrameType::Fault : FrameType::Acknowledge,
                .acknowledged = writer_.read_index(),
                .value = status};
}

void RingChannel::write_final(const Frame& frame) noexcept {
  reader_.acknowledge(frame.acknowledged);
  reader_.set_error_status(frame.value);
  ours_.closed = 1;
}

}  // namespace dapl::soft
