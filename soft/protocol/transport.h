#pragma once

#include <utility>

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
  void publish() noexcept { publish(*channel_); }
  // The same, for a caller that knows the channel's type, and so saves a call for each step.
  //
  // `answer_first` serves a ping-pong, where one frame both acknowledges our request and answers it. The
  // consumer gets the answer at once, and its completion from complete_answered(), while its next request
  // travels. Events of one EVD keep their order.
  template <class Channel>
  bool receive(Channel& channel, bool answer_first) noexcept;
  template <class Channel>
  void publish(Channel& channel) noexcept {
    channel.publish(responder_.executed(), stage_ != Stage::Header);
  }
  bool answered() const { return answered_; }
  void complete_answered() noexcept { acknowledged_up_to(requester_.acknowledged() + 1); }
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
  // The short way to add a request and send it, on a channel that writes a frame whole or not at all. False,
  // with nothing done, if it cannot go now.
  template <class Channel>
  bool post_at_once(Channel& channel, const PlainRequest& request) noexcept;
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
  static constexpr int kBatchFrames = 32;
  static constexpr uint32_t kMostRequestsOwed = 32;
  static constexpr uint32_t kMostBytesOwed = 256U << 10;

  enum class Stage : uint8_t { Header, Admission, Request, Reply, Discard };
  enum class Source : uint8_t { Requester, Responder, Acknowledgement };
  enum class Output : uint8_t { Idle, Due, Blocked };

  bool is_answer(const Frame& frame) const noexcept;
  bool receive_slow(bool first, uint32_t budget) noexcept;
  bool may_hold(Responder::Obstacle obstacle) const noexcept;
  bool admit() noexcept;
  bool take_payload(uint32_t most) noexcept;
  bool choose_frame(Requester::Next next) noexcept;
  bool write_frame() noexcept;
  void note_sent(const Frame& frame) noexcept;

  Context context_;
  FrameChannel* channel_ = nullptr;

  Stage stage_ = Stage::Header;
  Responder::Obstacle held_ = Responder::Obstacle::None;
  bool hold_expired_ = false;
  bool answered_ = false;    // the oldest request is acknowledged, and has yet to be completed
  const bool shares_queue_;  // requests and receives complete on one EVD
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

inline void Transport::note_sent(const Frame& frame) noexcept {
  written_ = 0;
  unasked_frame_ = (frame.flags & Frame::kAckRequest) == 0;
  if (source_ == Source::Requester || !unasked_frame_) unasked_request_ = unasked_frame_;
  told_ = frame.acknowledged;
  // A frame that took long to write carries an old count.
  if (owes_acknowledgement()) return;
  bytes_at_telling_ = bytes_received_;
  asked_ = must_acknowledge_ = false;
}

template <class Channel>
bool Transport::post_at_once(Channel& channel, const PlainRequest& request) noexcept {
  if (output_due() || request.length > channel.traits().max_payload || !requester_.may_send_first(request))
    return false;
  Frame frame = Requester::whole_frame(request);
  frame.acknowledged = responder_.executed();
  frame.flags |= ack_request_flag_;
  const iovec payload{start_of(request.segments[0]), request.length};
  if (channel.write(frame, {&payload, 1}, 0, true) == 0) return false;
  requester_.add_sent(request);
  source_ = Source::Requester;
  note_sent(frame);
  return true;
}

// While the request counts as unasked, whoever stops polling sees to its completion.
inline bool Transport::is_answer(const Frame& frame) const noexcept {
  return (frame.type == FrameType::Write || (frame.type == FrameType::Send && !shares_queue_)) &&
         requester_.in_flight() == 1 && unasked() && frame.acknowledged == requester_.acknowledged() + 1;
}

template <class Channel>
bool Transport::receive(Channel& channel, bool answer_first) noexcept {
  assert(!failed());
  held_ = Responder::Obstacle::None;
  const uint32_t start = bytes_received_;
  int frames = 0;
  for (; frames < kBatchFrames && bytes_received_ - start < kBatchBytes; ++frames) {
    if (stage_ == Stage::Header) {
      if (!channel.next(incoming_)) break;
      stage_ = Stage::Admission;
      answered_ = answer_first && is_answer(incoming_);
      if (!answered_ && !requester_.acknowledge(incoming_.acknowledged)) break;
    }
    if (stage_ == Stage::Admission && responder_.take_at_once(incoming_, channel.at_hand())) [[likely]] {
      bytes_received_ += incoming_.size;
    } else if (!receive_slow(frames == 0, kBatchBytes)) {
      break;
    }
    stage_ = Stage::Header;
    asked_ |= (incoming_.flags & Frame::kAckRequest) != 0;
  }
  if (requester_.has_unsent() || responder_.has_output()) output_ = Output::Due;
  if (frames == 0) return bytes_received_ != start;

  hold_expired_ = false;
  asked_ |= channel.traits().always_acknowledge && owes_acknowledgement();
  return true;
}

}  // namespace dapl::soft
