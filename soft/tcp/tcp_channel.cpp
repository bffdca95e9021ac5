#include "soft/tcp/tcp_channel.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "soft/protocol/sanitizer_order.h"
#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

constexpr uint32_t kMaxTcpPayload = 256U << 10;
constexpr size_t kSmallestDirectRead = 8U << 10;
constexpr size_t kLargestGathered = 512;
constexpr size_t kMostDiscarded = 64U << 20;
constexpr int kIncomingCpu = 49;  // SO_INCOMING_CPU, which glibc 2.17 does not name

bool would_block() { return errno == EAGAIN || errno == EINTR; }

Address name_of_socket(const Descriptor& socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  Address address;
  socklen_t size = sizeof address;
  ask(socket.get(), &address.any, &size);
  return address;
}

}  // namespace

TcpChannel::TcpChannel(const Lane& lane, Descriptor socket, std::chrono::seconds silence_limit)
    : FrameChannel(kMaxTcpPayload), socket_(std::move(socket)), buffers_(new Buffers) {
  const Address own = name_of_socket(socket_, getsockname);
  if (own.family() == AF_UNIX) return;
  peer_is_local_ = own.same_host(name_of_socket(socket_, getpeername));
  silence_check_.emplace(lane, socket_, silence_limit, [this] { fail_output(ETIMEDOUT); });
}

// To close a TCP socket with input unread resets it, and drops the output that has yet to leave.
TcpChannel::~TcpChannel() {
  if (silence_check_)
    syscall(SYS_recvfrom, socket_.get(), nullptr, kMostDiscarded, MSG_TRUNC, nullptr, nullptr);
}

void TcpChannel::start() noexcept {
  if (silence_check_) silence_check_->start();
}

void TcpChannel::stop() noexcept {
  if (silence_check_) silence_check_->stop();
}

bool TcpChannel::peer_shares_processor() const noexcept {
  int processor = -1;
  socklen_t size = sizeof processor;
  return peer_is_local_ && getsockopt(socket_.get(), SOL_SOCKET, kIncomingCpu, &processor, &size) == 0 &&
         processor == sched_getcpu();
}

bool TcpChannel::has_input() const {
  return at_hand() != nullptr || payload_left_ == 0 ? buffered() >= payload_left_ + sizeof(Frame)
                                                    : buffered() != 0;
}

void TcpChannel::note_end(int error) noexcept {
  if (error == 0) error = send_error_;
  // A peer that closes with input unread resets the connection.
  const bool closed = error == 0 || error == ECONNRESET || error == EPIPE;
  if (had_final_frame_) return set_end(kDisconnected);
  if (!closed) return set_end({Ending::Broken, nullptr, error});
  if (payload_left_ == 0 && buffered() == 0) return set_end(kVanished);
  // A peer cannot send its final frame in the middle of another.
  set_end({Ending::Vanished, "the peer exited, or disconnected in the middle of a transfer"});
}

// Reads into `direct` and then into the buffer. Returns how much went to the first.
size_t TcpChannel::fill(std::byte* direct, size_t direct_size) noexcept {
  if (!(readable_ || closing_) || end()) return 0;
  std::byte* const buffer = buffers_->input.data();
  if (buffered() != 0) std::memmove(buffer, buffer + taken_, buffered());
  filled_ -= std::exchange(taken_, 0);

  std::array<iovec, 2> room{{{direct, direct_size}, {buffer + filled_, kReadAhead - filled_}}};
  msghdr message{.msg_iov = room.data(), .msg_iovlen = room.size()};
  const long count = direct_size != 0 ? syscall(SYS_recvmsg, socket_.get(), &message, 0)
                                      : syscall(SYS_recvfrom, socket_.get(), room[1].iov_base,
                                                room[1].iov_len, 0, nullptr, nullptr);
  sanitizer_order::acquire();
  readable_ = count == static_cast<long>(direct_size + room[1].iov_len);
  if (count <= 0) {
    if (count == 0 || !would_block()) note_end(count == 0 ? 0 : errno);
    return 0;
  }
  const size_t placed = std::min<size_t>(count, direct_size);
  filled_ += count - placed;
  return placed;
}

bool TcpChannel::next(Frame& frame) noexcept {
  taken_ += std::exchange(payload_left_, 0);
  if (buffered() < sizeof frame) fill(nullptr, 0);
  if (buffered() < sizeof frame) return false;
  std::memcpy(&frame, &buffers_->input[taken_], sizeof frame);
  taken_ += sizeof frame;
  payload_left_ = frame.size;
  had_final_frame_ = (frame.flags & Frame::kFinal) != 0;
  set_at_hand(buffered() >= payload_left_ ? buffers_->input.data() + taken_ : nullptr);
  return true;
}

size_t TcpChannel::read(std::byte* to, size_t size) noexcept {
  size_t count = 0;
  if (buffered() == 0) count = fill(to, to != nullptr && size >= kSmallestDirectRead ? size : 0);
  if (count == 0) {
    count = std::min(size, buffered());
    if (to != nullptr) copy_bytes(to, buffers_->input.data() + taken_, count);
    taken_ += count;
  }
  payload_left_ -= count;
  return count;
}

// What the peer sent before it went is still to be read. This makes sure that the input ends.
void TcpChannel::fail_output(int error) noexcept {
  if (send_error_ != 0) return;
  send_error_ = error;
  shutdown(socket_.get(), SHUT_RDWR);
}

// Takes the result of a send, and returns how many bytes beyond the gathered ones are done with.
size_t TcpChannel::note_sent(long count, size_t wanted) noexcept {
  if (count < 0 && !would_block()) fail_output(errno);
  if (silence_check_) silence_check_->note_output();
  const size_t sent = send_error_ != 0 ? wanted : std::max(count, 0L);
  blocked_ = sent != wanted;
  const size_t gathered = std::min(sent, gathered_);
  gathered_ -= gathered;
  if (gathered_ != 0) std::memmove(buffers_->output.data(), &buffers_->output[gathered], gathered_);
  return sent - gathered;
}

void TcpChannel::gather(const Frame& frame, Pieces payload) noexcept {
  std::byte* to = &buffers_->output[gathered_];
  std::memcpy(to, &frame, sizeof frame);
  to += sizeof frame;
  for (const iovec& piece : payload) {
    copy_bytes(to, piece.iov_base, piece.iov_len);
    to += piece.iov_len;
  }
  gathered_ += sizeof frame + frame.size;
}

// Returns what is left.
size_t TcpChannel::send_gathered(int flags) noexcept {
  sanitizer_order::release();
  note_sent(syscall(SYS_sendto, socket_.get(), buffers_->output.data(), gathered_, MSG_NOSIGNAL | flags,
                    nullptr, 0),
            gathered_);
  return gathered_;
}

size_t TcpChannel::send_large(const Frame& frame, Pieces payload, size_t from) noexcept {
  std::array<iovec, 2 + kMaxSegments> pieces;
  pieces[1] = {const_cast<Frame*>(&frame), sizeof frame};
  std::copy(payload.begin(), payload.end(), &pieces[2]);
  size_t first = 1;
  size_t skipped = from;
  while (skipped >= pieces[first].iov_len) skipped -= pieces[first++].iov_len;
  pieces[first] = {static_cast<std::byte*>(pieces[first].iov_base) + skipped,
                   pieces[first].iov_len - skipped};
  if (gathered_ != 0) pieces[--first] = {buffers_->output.data(), gathered_};

  const msghdr message{.msg_iov = &pieces[first], .msg_iovlen = 2 + payload.size() - first};
  const size_t size = sizeof frame + frame.size;
  sanitizer_order::release();
  const long count = syscall(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL);
  return from + note_sent(count, gathered_ + size - from);
}

size_t TcpChannel::write(const Frame& frame, Pieces payload, size_t from) noexcept {
  const size_t size = sizeof frame + frame.size;
  if (frame.size > kLargestGathered) return send_large(frame, payload, from);
  if (gathered_ + size > kGathered && send_gathered(0) + size > kGathered) return 0;
  gather(frame, payload);
  return size;
}

bool TcpChannel::push() noexcept { return gathered_ == 0 || send_gathered(0) == 0; }

void TcpChannel::write_final(const Frame& frame) noexcept {
  write(frame, {}, 0);
  push();
}

void TcpChannel::write_ack_lazily(uint32_t acknowledged) noexcept {
  if (gathered_ != 0) return;
  gather({.type = FrameType::Acknowledge, .acknowledged = acknowledged}, {});
  send_gathered(MSG_MORE);
}

}  // namespace dapl::soft
