// One TCP socket of socket CM, and the messages on it.
#pragma once

#include <functional>

#include "dapl/net/socket.h"
#include "openib/handshake/message.h"

namespace dapl::scm {

// After the reply, each message is one big-endian word: a version and an op, or this.
inline constexpr uint32_t kDisconnectWord = 0xdead;

// Nothing here blocks. Guarded by the control lock.
class MessageSocket {
 public:
  enum class Input { Complete, Waiting, Closed, Invalid };

  // `on_ready` runs on the event thread while the socket is watched and ready.
  MessageSocket(Loop& loop, std::function<void()> on_ready) : watch_(loop, std::move(on_ready)) {}

  void attach(Descriptor socket) noexcept;
  void watch(Watch::Interest interest);
  void close() noexcept;

  const Descriptor& descriptor() const { return socket_; }
  Address peer_address() const noexcept;

  // Each goes out in one piece, as OFA dapl needs. They return 0 or an errno.
  int send(const handshake::Message& message) noexcept;
  int send(uint32_t word) noexcept;

  Input receive(handshake::Message& message) noexcept;
  Input receive(uint32_t& word) noexcept;

  // Whether the peer's host has acknowledged all that was sent. It holds after a failure too.
  bool all_acknowledged() const noexcept;
  // Whether part of a message has arrived.
  bool interrupted() const { return received_ != 0; }
  // Why input was Closed: an errno, or 0 for the end of the stream.
  int error() const { return error_; }
  // Why input was Invalid.
  handshake::ParseResult parse_result() const { return parse_result_; }

 private:
  int write(const void* bytes, size_t size) noexcept;
  Input read_up_to(size_t size) noexcept;

  Descriptor socket_;
  Watch watch_;
  int error_ = 0;
  handshake::ParseResult parse_result_ = handshake::ParseResult::Incomplete;
  uint16_t received_ = 0;
  std::array<std::byte, handshake::kMaxStreamSize + 1> input_;  // one more shows a surplus
};

}  // namespace dapl::scm
