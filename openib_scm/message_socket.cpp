#include "openib_scm/message_socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>

namespace dapl::scm {

void MessageSocket::attach(Descriptor socket) noexcept {
  close();
  socket_ = std::move(socket);
}

void MessageSocket::watch(Watch::Interest interest) {
  if (watch_.running()) {
    watch_.change(interest);
  } else {
    watch_.start(socket_.get(), interest);
  }
}

void MessageSocket::close() noexcept {
  watch_.stop();
  socket_.reset();
  received_ = 0;
}

Address MessageSocket::peer_address() const noexcept {
  Address address;
  socklen_t size = sizeof address;
  getpeername(socket_.get(), &address.any, &size);
  return address;
}

bool MessageSocket::all_acknowledged() const noexcept {
  int bytes = 0;
  return ioctl(socket_.get(), SIOCOUTQ, &bytes) == 0 && bytes == 0;
}

// A socket's buffer always has room for all that a connection ever sends.
int MessageSocket::write(const void* bytes, size_t size) noexcept {
  const ssize_t sent = ::send(socket_.get(), bytes, size, MSG_NOSIGNAL);
  if (sent < 0) return errno;
  return static_cast<size_t>(sent) == size ? 0 : ENOBUFS;
}

int MessageSocket::send(const handshake::Message& message) noexcept {
  std::array<std::byte, handshake::kMaxStreamSize> bytes;
  return write(bytes.data(), handshake::encode_stream(message, bytes));
}

int MessageSocket::send(uint32_t word) noexcept {
  const uint32_t big = htonl(word);
  return write(&big, sizeof big);
}

// Complete if anything at all has come.
MessageSocket::Input MessageSocket::read_up_to(size_t size) noexcept {
  const ssize_t count = recv(socket_.get(), &input_[received_], size - received_, 0);
  if (count > 0) {
    received_ += count;
    return Input::Complete;
  }
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Input::Waiting;
  error_ = count < 0 ? errno : 0;
  return Input::Closed;
}

// Only a disconnect can follow a reply, and the end of the stream says that again, so the rest is dropped.
MessageSocket::Input MessageSocket::receive(handshake::Message& message) noexcept {
  if (const Input input = read_up_to(input_.size()); input != Input::Complete) return input;
  parse_result_ = handshake::decode_stream(std::span(input_).first(received_), message);
  if (parse_result_ == handshake::ParseResult::Incomplete) return Input::Waiting;
  received_ = 0;
  return parse_result_ == handshake::ParseResult::Complete ? Input::Complete : Input::Invalid;
}

MessageSocket::Input MessageSocket::receive(uint32_t& word) noexcept {
  if (const Input input = read_up_to(sizeof word); input != Input::Complete) return input;
  if (received_ < sizeof word) return Input::Waiting;
  received_ = 0;
  std::memcpy(&word, input_.data(), sizeof word);
  word = ntohl(word);
  return Input::Complete;
}

}  // namespace dapl::scm
