#pragma once

#include <utility>

#include "soft/protocol/requester.h"
#include "soft/protocol/responder.h"

namespace dapl::soft {

// The reliable transport of one queue pair. It joins a requester and a responder to a channel: sorts the
// frames that come, and picks those that go. It does one bounded batch each time it is called, and knows
// nothing of threads, sockets or time; the pollers decide when to call it. Guarded by the queue pair's lane.
class Transport {
 public:
  static constexpr uint32_t kBatchBytes = 256U << 10;

  Transport(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, TransportOwner& owner,
            const QueuePairSpec& spec);

  Requester& requester() { return requester_; }
  const Requester& requester() const { return requester_; }
  Responder& responder() { return responder_; }
  const Responder& responder() const { return responder_; }
  TransportOwner& owner() const { return context_.owner; }
  const Accessor& accessor() const { return context_.accessor; }
  KeyUser& key_user() { return context_.key_user; }
  bool failed() const { return context_.failed; }

  void attach(FrameChannel& channel);
  // Takes a last batch of input for its acknowledgements, and gives ours. The channel is not used afterwards.
  void close() noexcept;

  // The rest needs a channel, and must not be called after a failure.

  // Input. True if anything came.
  bool receive() noexcept;
  // The fast path, for small sends and writes that the channel can show without giving them up. False if it
  // took none.
  template <class Channel>
  bool receive_small(Channel& channel) noexcept;
  // A header has been taken, and the batch ended before it could be dealt with.
  bool input_waits() const { return stage_ == Stage::Admission; }

  // Output. True if anything went.
  //
  // A kernel that closes a TCP socket with input unread drops the output that it still holds. So the
  // acknowledgement of a message may be left with the kernel only if no more input can come. With
  // `may_pause`, a message in a ping-pong promises that, by kAlone: nothing follows it until it has been
  // acknowledged, or until a request of the peer's turns out to have crossed it.
  bool transmit(bool may_pause = false) noexcept;
  // The last frame that came made that promise, and nothing of ours has crossed it.
  bool peer_has_paused() const { return (incoming_.flags & Frame::kAlone) != 0 && requester_.size() == 0; }
  // Adds a request and sends it, on a channel that writes a frame whole or not at all. False, with nothing
  // done, if it cannot go now in one frame.
  bool post_whole(const PlainRequest& request) noexcept;
  // The fast path for the same, where the channel has a place for a small payload beside the header.
  template <class Channel>
  bool post_small(Channel& channel, const PlainRequest& request) noexcept;
  // transmit() may have something to do. If so, one of the next two says whether it can do it now.
  bool output_due() const { return output_ != Output::Idle; }
  bool output_ready() const { return output_ == Output::Ready; }
  bool output_blocked() const { return output_ == Output::Blocked; }
  // The channel has room again, or the requester or the responder has something new to say.
  void resume_output() { output_ = Output::Ready; }

  // The peer's acknowledgements. `count` has come by another way than a frame, so it may be ahead of them.
  void acknowledged_up_to(uint32_t count) noexcept;
  // Writes a frame that the peer answers once it has taken all before it. Only on a channel like
  // post_whole()'s. False if there is no room.
  bool request_ack() noexcept;

  // Our acknowledgements.
  bool owes_ack() const { return last_ack_sent_ != responder_.executed(); }
  uint32_t acks_owed() const { return responder_.executed() - last_ack_sent_; }
  bool take_ack_request() { return std::exchange(ack_requested_, false); }
  // The next transmit() sends a frame, even if it has nothing else to say.
  void acknowledge() {
    must_acknowledge_ = true;
    output_ = Output::Ready;
  }

  // In both directions, for bounding a pass. It wraps.
  uint32_t bytes_handled() const { return bytes_handled_; }

 private:
  static constexpr int kBatchFrames = 32;
  // A request that has to wait for the end of a pause loses a round trip, so that must be rare.
  static constexpr uint32_t kLoneRequestsBeforePausing = 16;

  enum class Stage : uint8_t { Header, Admission, Request, Reply, Discard };
  enum class Source : uint8_t { Requester, Responder, Acknowledgement };
  enum class Output : uint8_t { Idle, Ready, Blocked };

  bool receive_slow(bool first) noexcept;
  bool admit() noexcept;
  bool take_payload() noexcept;
  bool choose_frame(Requester::Next next, bool may_pause) noexcept;
  bool write_frame() noexcept;

  Context context_;
  FrameChannel* channel_ = nullptr;
  uint32_t bytes_handled_ = 0;

  Stage stage_ = Stage::Header;
  bool ack_requested_ = false;
  uint32_t payload_left_ = 0;
  Frame incoming_{};

  Output output_ = Output::Idle;
  Source source_ = Source::Acknowledgement;
  bool must_acknowledge_ = false;
  bool paused_ = false;
  uint32_t lone_requests_ = 0;            // in a row, each sent with no other in the queue
  uint32_t last_ack_sent_ = kFirstCount;  // by transmit()
  size_t written_ = 0;                    // of `outgoing_` and its payload; 0 between frames
  Frame outgoing_{};

  Requester requester_;
  Responder responder_;
};

template <class Channel>
bool Transport::post_small(Channel& channel, const PlainRequest& request) noexcept {
  if (request.length > Channel::kSmallPayload || request.segments.size() != 1 ||
      !Requester::is_inline(request) || !requester_.may_send_now() || !channel.has_room_for_small())
    return false;
  copy_to_each(start_of(request.segments[0]), request.length, channel.small_payload(),
               requester_.add_sent_inline(request));
  Frame frame = Requester::whole_frame(request);
  frame.acknowledged = responder_.executed();
  channel.write_small(frame);
  return true;
}

template <class Channel>
bool Transport::receive_small(Channel& channel) noexcept {
  assert(!failed());
  if (stage_ != Stage::Header || !responder_.between_requests()) return false;
  int frames = 0;
  do {
    Frame frame;
    const std::byte* const payload = channel.peek_small(frame);
    if (payload == nullptr || !requester_.acknowledge(frame.acknowledged) ||
        !responder_.receive_fast(frame, payload))
      break;
    channel.skip_small();
  } while (++frames < kBatchFrames && channel.has_frame());
  if (requester_.has_unsent()) output_ = Output::Ready;
  return frames != 0;
}

}  // namespace dapl::soft
