#include "soft/tcp/tcp_channel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

constexpr Channel::Traits kTcpTraits{
    .max_payload = 1U << 20, .polls_before_acknowledging = 4, .polls_before_parking = 256};

constexpr size_t kReadAhead = 16U << 10;
constexpr size_t kSmallestDirectRead = kReadAhead / 2;
constexpr size_t kLargestFlattened = 1024;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

TcpChannel::TcpChannel(SocketSet& set, Descriptor socket)
    : Channel(kTcpTraits), set_(set), socket_(std::move(socket)), buffer_(new std::byte[kReadAhead]) {}

TcpChannel::~TcpChannel() {
  if (owner_ != nullptr) set_.remove(socket_);
}

void TcpChannel::start(Pollable& owner) {
  set_.add(socket_, owner);
  owner_ = &owner;
}

bool TcpChannel::park() noexcept {
  // A frame that found no room may be wanted no more, and a writable socket would then wake us for ever.
  const bool wants_room = std::exchange(tried_since_parking_, false) && blocked_;
  if (watching_output_ && !wants_room) {
    watching_output_ = false;
    set_.watch_output(socket_, *owner_, false);
  }
  drained_ = false;
  return shown() != nullptr || payload_left_ == 0 ? buffered() < payload_left_ + sizeof(Frame)
                                                  : buffered() == 0;
}

void TcpChannel::note_end(int error) noexcept {
  if (error == 0) error = send_error_;
  // A peer that closes with input unread resets the connection.
  if (error == 0 || error == ECONNRESET || error == EPIPE) {
    set_end(kClosedByPeer);
  } else if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) {
    set_end(
        {Ending::Broken, "the peer has been silent for DAPL_SOFT_SILENCE_S; check its host and the network"});
  } else {
    set_end(
        {Ending::Broken, "the TCP connection failed; check the network, and that the buffers are mapped"});
  }
}

// Reads into `direct` and then into the buffer. Returns how much went to the first.
size_t TcpChannel::fill(std::byte* direct, size_t direct_size) noexcept {
  if (std::exchange(drained_, false) || end().cause != nullptr) return 0;
  if (buffered() != 0) std::memmove(&buffer_[0], &buffer_[taken_], buffered());
  filled_ -= std::exchange(taken_, 0);

  std::array<iovec, 2> room{{{direct, direct_size}, {&buffer_[filled_], kReadAhead - filled_}}};
  msghdr message{.msg_iov = room.data(), .msg_iovlen = room.size()};
  const long count = direct_size != 0 ? syscall(SYS_recvmsg, socket_.get(), &message, 0)
                                      : syscall(SYS_recvfrom, socket_.get(), room[1].iov_base,
                                                room[1].iov_len, 0, nullptr, nullptr);
  if (count <= 0) {
    if (count == 0 || !would_block()) note_end(count == 0 ? 0 : errno);
    return 0;
  }
  const size_t placed = std::min<size_t>(count, direct_size);
  drained_ = count - placed < room[1].iov_len;
  filled_ += count - placed;
  return placed;
}

bool TcpChannel::next(Frame& frame) noexcept {
  taken_ += std::exchange(payload_left_, 0);
  if (buffered() < sizeof frame) fill(nullptr, 0);
  if (buffered() < sizeof frame) return false;
  std::memcpy(&frame, &buffer_[taken_], sizeof frame);
  taken_ += sizeof frame;
  payload_left_ = frame.size;
  show(buffered() >= payload_left_ ? buffer_.get() + taken_ : nullptr);
  return true;
}

size_t TcpChannel::read(std::byte* to, size_t size) noexcept {
  size_t count = 0;
  if (buffered() == 0) count = fill(to, to != nullptr && size >= kSmallestDirectRead ? size : 0);
  if (count == 0) {
    count = std::min(size, buffered());
    if (to != nullptr) copy_bytes(to, buffer_.get() + taken_, count);
    taken_ += count;
  }
  payload_left_ -= count;
  return count;
}

long TcpChannel::send_flattened(const Frame& frame, Pieces payload, size_t from, int flags) noexcept {
  std::array<std::byte, sizeof frame + kLargestFlattened> bytes;
  std::memcpy(bytes.data(), &frame, sizeof frame);
  size_t size = sizeof frame;
  for (const iovec& piece : payload) {
    copy_bytes(bytes.data() + size, piece.iov_base, piece.iov_len);
    size += piece.iov_len;
  }
  return syscall(SYS_sendto, socket_.get(), &bytes[from], size - from, MSG_NOSIGNAL | flags, nullptr, 0);
}

long TcpChannel::send_gathered(const Frame& frame, Pieces payload, size_t from) noexcept {
  std::array<iovec, 1 + kMaxSegments> pieces;
  pieces[0] = {const_cast<Frame*>(&frame), sizeof frame};
  std::copy(payload.begin(), payload.end(), &pieces[1]);
  size_t first = 0;
  while (from >= pieces[first].iov_len) from -= pieces[first++].iov_len;
  pieces[first] = {static_cast<std::byte*>(pieces[first].iov_base) + from, pieces[first].iov_len - from};
  const msghdr message{.msg_iov = &pieces[first], .msg_iovlen = 1 + payload.size() - first};
  return syscall(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL);
}

// Takes the result of a send. True if `position` has reached `size`.
bool TcpChannel::advance_output(long count, size_t& position, size_t size) noexcept {
  if (count < 0 && !would_block() && send_error_ == 0) {
    // What the peer sent before it went is still to be read. This makes sure that the input ends.
    send_error_ = errno;
    shutdown(socket_.get(), SHUT_RDWR);
  }
  if (count > 0) position += count;
  tried_since_parking_ = true;
  blocked_ = position != size;
  if (blocked_ && !std::exchange(watching_output_, true)) set_.watch_output(socket_, *owner_, true);
  return !blocked_;
}

size_t TcpChannel::write(const Frame& frame, Pieces payload, size_t from) noexcept {
  if (bequest_written_ != sizeof bequest_ &&
      !advance_output(send_flattened(bequest_, {}, bequest_written_), bequest_written_, sizeof bequest_)) {
    return from;
  }
  const long count = frame.size <= kLargestFlattened ? send_flattened(frame, payload, from)
                                                     : send_gathered(frame, payload, from);
  advance_output(count, from, sizeof frame + frame.size);
  return from;
}

// The kernel keeps this until the next frame goes, or the socket closes. That costs far less than a packet.
void TcpChannel::bequeath(uint32_t acknowledged) noexcept {
  if (blocked_ || bequest_.acknowledged == acknowledged) return;
  bequest_ = {.type = FrameType::Acknowledge, .acknowledged = acknowledged};
  bequest_written_ = 0;
  advance_output(send_flattened(bequest_, {}, 0, MSG_MORE), bequest_written_, sizeof bequest_);
}

}  // namespace dapl::soft
