#pragma once

#include <memory>

#include "dapl/base/descriptor.h"
#include "soft/protocol/channel.h"
#include "soft/tcp/silence_check.h"

namespace dapl::soft {

// Frames on a TCP socket. Small frames are gathered, so that one system call sends several, and input is read
// ahead, so that one brings several. Large payloads go straight from and to the consumer's memory.
class TcpChannel final : public FrameChannel {
 public:
  // `first_release`: the peer is of release 0.1.
  TcpChannel(const Lane& lane, Descriptor socket, bool first_release, std::chrono::seconds silence_limit);

  const Descriptor& socket() const { return socket_; }

  bool next(Frame& frame) noexcept override;
  size_t read(std::byte* to, size_t size) noexcept override;
  void publish(uint32_t acknowledged, bool frame_pending) noexcept override;
  size_t write(const Frame& frame, Pieces payload, size_t from, bool last) noexcept override;
  bool push() noexcept override;
  void begin_closing() noexcept override;
  void write_last(const Frame& frame) noexcept override;
  void stop() noexcept override { silence_check_.stop(); }

  // Input calls ask the kernel only between this and the first time that it has nothing more.
  void expect_input() { readable_ = true; }
  bool expects_input() const { return readable_; }
  // There is input that the socket's readiness will not announce.
  bool has_input() const;
  // Lets the kernel keep small frames back while an earlier one is unconfirmed (Nagle's algorithm), and send
  // them in one packet when the peer next sends anything. The peer's kernel alone would take 40 ms to
  // confirm, so the last frame before this, and each frame after it, must ask for an acknowledgement. Turning
  // it off sends what was kept.
  void set_batching(bool batching) noexcept;
  bool batching() const { return batching_; }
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
  bool set_option(int option, bool on) noexcept;
  void set_corked(bool corked) noexcept;

  Descriptor socket_;
  bool peer_is_local_ = false;
  std::unique_ptr<Buffers> buffers_;

  size_t taken_ = 0;
  size_t filled_ = 0;
  size_t payload_left_ = 0;
  bool readable_ = false;
  bool closing_ = false;

  size_t gathered_ = 0;
  bool in_frame_ = false;  // a large one is half sent
  bool blocked_ = false;
  int send_error_ = 0;  // reported when the input has run out

  uint32_t published_ = traits().first_count;
  bool kernel_holds_output_ = false;  // an acknowledgement that publish() left there
  bool corked_ = false;
  bool batching_ = false;

  SilenceCheck silence_check_;
};

}  // namespace dapl::soft
