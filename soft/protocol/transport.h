#pragma once

#include <memory>

#include "soft/protocol/requester.h"
#include "soft/protocol/responder.h"

namespace dapl::soft {

// The reliable transport of one queue pair. It joins a requester and a responder to a channel: sorts the
// frames that come, and picks those that go. It does one bounded batch each time it is called, and knows
// nothing of threads, sockets or time; Progress decides when to call it.
class Transport {
 public:
  static constexpr uint32_t kBatchBytes = 256U << 10;

  Transport(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, const QueuePairSpec& spec);

  Requester& requester() { return requester_; }
  const Requester& requester() const { return requester_; }
  Responder& responder() { return responder_; }
  const Accessor& accessor() const { return context_.accessor; }
  KeyUser& key_user() { return context_.key_user; }
  bool failed() const { return context_.failed; }

  void attach(FrameChannel& channel);

  // The rest needs a channel, and must not be called after a failure.

  // Input. True if anything came; publish() is then due, unless a frame of ours is about to say the same.
  bool receive() noexcept;
  void publish() noexcept { channel_->publish(responder_.executed(), stage_ != Stage::Header); }
  // A header has been taken, and the batch ended before it could be dealt with.
  bool input_waits() const { return stage_ == Stage::Admission; }
  // Why that request waits in the channel, on purpose, until the responder can take it.
  Responder::Obstacle held() const { return held_; }
  bool hold_is_over() const { return responder_.obstacle(incoming_) == Responder::Obstacle::None; }
  // A request is held or has been refused, and posting a receive may change that.
  bool lacks_receive() const { return responder_.refusing() || held_ == Responder::Obstacle::NoReceive; }
  // The request that is held for want of a receive is refused at the next receive().
  void stop_holding() { hold_expired_ = true; }

  // Output. True if anything went.
  bool transmit() noexcept;
  // The short way for the plain send or write that has just been added. If false, transmit() is due.
  bool transmit_at_once() noexcept;
  // transmit() may have something new to do.
  bool output_due() const { return output_ != Output::Idle; }
  // The last transmit() stopped at the end of its batch, with more that could go.
  bool output_unfinished() const { return output_ == Output::Due; }
  // Something is waiting to go, perhaps for room or for an acknowledgement.
  bool has_output() const { return output_due() || requester_.has_unsent(); }
  void receive_posted() {
    if (responder_.refusing()) output_ = Output::Due;
  }

  // Acknowledgements: theirs.
  void acknowledged_up_to(uint32_t count) noexcept;
  // Whether requests ask for their acknowledgement from now on.
  void set_asking(bool asking) { ack_request_flag_ = asking ? Frame::kAckRequest : 0; }
  // The newest request did not ask.
  bool unasked() const { return unasked_request_ && requester_.awaits_acknowledgement(); }
  // Makes sure that a frame comes back once the peer has taken all that we have written.
  void ask() noexcept;

  // And ours.
  bool owes_acknowledgement() const { return told_ != responder_.executed(); }
  bool acknowledgement_requested() const { return asked_; }
  // So much is owed that the peer's queue may run dry.
  bool owes_much() const {
    return responder_.executed() - told_ >= kMostRequestsOwed ||
           (owes_acknowledgement() && bytes_received_ - bytes_at_telling_ >= kMostBytesOwed);
  }
  // The next transmit() sends a frame, even if it has nothing else to say.
  void acknowledge() {
    must_acknowledge_ = true;
    output_ = Output::Due;
  }

  // Both directions, for bounding a pass.
  uint32_t bytes_handled() const { return bytes_received_ + bytes_sent_; }

  // Takes in the last acknowledgements, and gives ours. The channel is not used afterwards.
  void close() noexcept;

 private:
  static constexpr uint32_t kMostRequestsOwed = 32;
  static constexpr uint32_t kMostBytesOwed = 256U << 10;

  enum class Stage : uint8_t { Header, Admission, Request, Reply, Discard };
  enum class Source : uint8_t { Requester, Responder, Acknowledgement };
  enum class Output : uint8_t { Idle, Due, Blocked };

  bool receive_slowly(bool first, uint32_t budget) noexcept;
  bool may_hold(Responder::Obstacle obstacle) const noexcept;
  bool admit() noexcept;
  bool take_payload(uint32_t most) noexcept;
  bool choose_frame(Requester::Next next) noexcept;
  bool write_frame() noexcept;
  void note_sent() noexcept;

  Context context_;
  FrameChannel* channel_ = nullptr;

  Stage stage_ = Stage::Header;
  Responder::Obstacle held_ = Responder::Obstacle::None;
  bool hold_expired_ = false;
  uint32_t payload_left_ = 0;
  uint32_t bytes_received_ = 0;  // wraps
  Frame incoming_{};

  Output output_ = Output::Idle;
  Source source_ = Source::Acknowledgement;
  uint8_t ack_request_flag_ = 0;
  bool unasked_request_ = false;  // has gone since the last frame with kAckRequest
  bool unasked_frame_ = false;    // the same for frames of any kind
  uint32_t bytes_sent_ = 0;       // wraps
  size_t written_ = 0;            // of `outgoing_` and its payload; 0 between frames
  Frame outgoing_{};

  // Since the last frame that we sent.
  uint32_t told_ = 0;  // the count it carried
  uint32_t bytes_at_telling_ = 0;
  bool asked_ = false;
  bool must_acknowledge_ = false;

  Requester requester_;
  Responder responder_;
};

inline void Transport::note_sent() noexcept {
  written_ = 0;
  unasked_frame_ = (outgoing_.flags & Frame::kAckRequest) == 0;
  if (source_ == Source::Requester || !unasked_frame_) unasked_request_ = unasked_frame_;
  told_ = outgoing_.acknowledged;
  // A frame that took long to write carries an old count.
  if (owes_acknowledgement()) return;
  bytes_at_telling_ = bytes_received_;
  asked_ = must_acknowledge_ = false;
}

inline bool Transport::transmit_at_once() noexcept {
  iovec payload;
  if (output_due() || !requester_.compose_at_once(outgoing_, payload)) return false;
  outgoing_.acknowledged = responder_.executed();
  outgoing_.flags |= ack_request_flag_;
  source_ = Source::Requester;
  written_ = channel_->write(outgoing_, {&payload, 1}, 0, true);
  if (written_ != sizeof(Frame) + payload.iov_len) return false;
  requester_.sent_at_once();
  note_sent();
  return true;
}

}  // namespace dapl::soft
