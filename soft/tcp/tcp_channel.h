#pragma once

#include <array>
#include <memory>
#include <optional>

#include "dapl/base/descriptor.h"
#include "soft/protocol/channel.h"
#include "soft/tcp/silence_check.h"

namespace dapl::soft {

// Frames on a TCP socket. Small frames are gathered, so that one system call sends several, and input is read
// ahead, so that one brings several. Large payloads go straight from and to the consumer's memory.
//
// Two ends that have met on a Unix socket, and then cannot set up rings, use this on the socket they have.
class TcpChannel final : public FrameChannel {
 public:
  TcpChannel(const Lane& lane, Descriptor socket, std::chrono::seconds silence_limit);
  // Needs no lane.
  ~TcpChannel() override;

  const Descriptor& socket() const { return socket_; }

  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from) noexcept override;
  bool push() noexcept override;
  void begin_closing() noexcept override { closing_ = true; }
  void write_final(const Frame& frame) noexcept override;
  void start() noexcept;
  void stop() noexcept override;

  // Leaves an acknowledgement with the kernel, which sends it with the next frame, or when this process ends
  // with no input unread. That costs far less than a packet. Only between frames.
  void write_ack_lazily(uint32_t acknowledged) noexcept;

  // Input calls ask the kernel only between this and the first time that it has nothing more.
  void expect_input() { readable_ = true; }
  // There is input that the socket's readiness will not announce.
  bool has_input() const;
  // The last attempt to send found no room.
  bool blocked() const { return blocked_; }
  // Bytes written that the peer's host has not confirmed yet. It costs a system call.
  uint32_t undelivered() const noexcept { return unconfirmed_output(socket_) + gathered_; }
  // The peer is on this host, and last sent from the processor that we are on.
  bool peer_shares_processor() const noexcept;

 private:
  static constexpr size_t kGathered = 1U << 10;
  static constexpr size_t kReadAhead = 15U << 10;

  struct Buffers {
    std::array<std::byte, kGathered> output;
    std::array<std::byte, kReadAhead> input;
  };

  size_t buffered() const { return filled_ - taken_; }
  size_t fill(std::byte* direct, size_t direct_size) noexcept;
  void note_end(int error) noexcept;
  void fail_output(int error) noexcept;
  void gather(const Frame& frame, Pieces payload) noexcept;
  size_t send_gathered(int flags) noexcept;
  size_t send_large(const Frame& frame, Pieces payload, size_t from) noexcept;
  size_t note_sent(long count, size_t wanted) noexcept;

  Descriptor socket_;
  bool peer_is_local_ = false;
  std::unique_ptr<Buffers> buffers_;

  size_t taken_ = 0;
  size_t filled_ = 0;
  size_t payload_left_ = 0;
  bool readable_ = false;
  bool closing_ = false;
  bool had_final_frame_ = false;

  size_t gathered_ = 0;
  bool blocked_ = false;
  int send_error_ = 0;  // reported when the input has run out

  std::optional<SilenceCheck> silence_check_;  // not on a Unix socket
};

}  // namespace dapl::soft
