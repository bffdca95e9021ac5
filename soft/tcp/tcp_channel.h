#pragma once

#include <memory>

#include "soft/protocol/channel.h"
#include "soft/tcp/socket_set.h"

namespace dapl::soft {

// Frames on a TCP socket. Output goes straight from the consumer's memory. Input is read ahead, so that
// one call brings several small frames, but large payloads go straight to their place.
class TcpChannel final : public Channel {
 public:
  TcpChannel(SocketSet& set, Descriptor socket);
  ~TcpChannel() override;

  void start(Pollable& owner) override;
  bool park() noexcept override;
  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from) noexcept override;
  void begin_closing() noexcept override { drained_ = false; }
  void write_last(const Frame& frame) noexcept override { write(frame, {}, 0); }

  void bequeath(uint32_t acknowledged) noexcept override;

 private:
  size_t buffered() const { return filled_ - taken_; }
  size_t fill(std::byte* direct, size_t direct_size) noexcept;
  long send_flattened(const Frame& frame, Pieces payload, size_t from, int flags = 0) noexcept;
  bool advance_output(long count, size_t& position, size_t size) noexcept;
  long send_gathered(const Frame& frame, Pieces payload, size_t from) noexcept;
  void note_end(int error) noexcept;

  SocketSet& set_;
  Descriptor socket_;
  Pollable* owner_ = nullptr;

  std::unique_ptr<std::byte[]> buffer_;
  size_t taken_ = 0;
  size_t filled_ = 0;
  size_t payload_left_ = 0;
  bool drained_ = false;  // the last call emptied the socket, so the next would be wasted

  Frame bequest_{};
  size_t bequest_written_ = sizeof bequest_;
  bool blocked_ = false;
  bool tried_since_parking_ = false;  // to send
  bool watching_output_ = false;
  int send_error_ = 0;  // reported when the input has run out
};

}  // namespace dapl::soft
