#include "soft/protocol/transport.h"

namespace dapl::soft {

Transport::Transport(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, TransportOwner& owner,
                     const QueuePairSpec& spec)
    : context_{keys, accessor, events, owner},
      requester_(context_, spec.request_depth, spec.request_segments),
      responder_(context_, spec.receive_depth, spec.receive_segments,
                 static_cast<SharedReceives*>(spec.shared_queue)) {}

void Transport::attach(FrameChannel& channel) {
  channel_ = &channel;
  if (requester_.has_unsent()) output_ = Output::Ready;
}

// Decides where the payload of `incoming_` goes.
inline bool Transport::admit() noexcept {
  payload_left_ = incoming_.size;
  stage_ = Stage::Discard;
  if (is_request(incoming_.type)) {
    const Responder::Admission admission = responder_.admit(incoming_);
    if (admission == Responder::Admission::Land) stage_ = Stage::Request;
    return admission != Responder::Admission::Failed;
  }
  switch (incoming_.type) {
    case FrameType::Reply: stage_ = Stage::Reply; return requester_.begin_reply(incoming_);
    case FrameType::Acknowledge:
      ack_requested_ |= (incoming_.flags & Frame::kAckRequest) != 0;
      return incoming_.size == 0 || context_.bad_frame();
    case FrameType::RnrNak:
    case FrameType::Resume:
    case FrameType::Fault:
      output_ = Output::Ready;
      return incoming_.size == 0 ? requester_.take_response(incoming_) : context_.bad_frame();
    default: return context_.bad_frame();
  }
}

inline bool Transport::take_payload() noexcept {
  if (stage_ == Stage::Request) return responder_.land(*channel_, payload_left_, kBatchBytes);
  if (stage_ == Stage::Reply) return requester_.land_reply(*channel_, payload_left_, kBatchBytes);
  if (payload_left_ != 0) payload_left_ -= channel_->read(nullptr, std::min(payload_left_, kBatchBytes));
  return true;
}

// Any frame that Responder::receive_fast() does not take. True once it is finished with.
inline bool Transport::receive_slow(bool first) noexcept {
  if (stage_ == Stage::Admission) {
    const Responder::StallReason reason = responder_.stall_reason(incoming_);
    if (reason == Responder::StallReason::Replies) transmit();
    // By the next batch the consumer may have replaced the receives that this one has used.
    if (failed() || (reason == Responder::StallReason::NoReceive && !first) || !admit()) return false;
  }
  const uint32_t before = payload_left_;
  if (!take_payload()) return false;
  bytes_handled_ += before - payload_left_;
  return payload_left_ == 0;
}

[[gnu::noinline]] bool Transport::receive() noexcept {
  assert(!failed());
  const uint32_t start = bytes_handled_;
  int frames = 0;
  for (; frames < kBatchFrames && bytes_handled_ - start < kBatchBytes; ++frames) {
    if (stage_ == Stage::Header) {
      if (!channel_->next(incoming_)) break;
      stage_ = Stage::Admission;
      if (!requester_.acknowledge(incoming_.acknowledged)) break;
      if (incoming_.type != FrameType::Acknowledge || (requester_.in_flight() == 0 && written_ == 0))
        paused_ = false;
    }
    const bool whole = incoming_.size == incoming_.length && channel_->at_hand() != nullptr;
    if (stage_ == Stage::Admission && whole && responder_.between_requests() &&
        responder_.receive_fast(incoming_, channel_->at_hand())) {
      bytes_handled_ += incoming_.size;
    } else if (!receive_slow(frames == 0)) {
      break;
    }
    stage_ = Stage::Header;
  }
  if (requester_.has_unsent() || responder_.has_output() || must_acknowledge_) output_ = Output::Ready;
  return frames != 0 || bytes_handled_ != start;
}

void Transport::acknowledged_up_to(uint32_t count) noexcept {
  if (requester_.acknowledge_ahead(count) && requester_.has_unsent()) output_ = Output::Ready;
}

// The two halves take turns. False if the turn goes to a step that needs no frame.
inline bool Transport::choose_frame(Requester::Next next, bool may_pause) noexcept {
  if (responder_.has_output() && (next == Requester::Next::Nothing || source_ != Source::Responder)) {
    source_ = Source::Responder;
    responder_.compose(outgoing_, channel_->max_payload());
  } else if (next == Requester::Next::Frame) {
    source_ = Source::Requester;
    requester_.compose(outgoing_, channel_->max_payload());
    lone_requests_ = requester_.size() == 1 ? std::min(lone_requests_ + 1, kLoneRequestsBeforePausing) : 0;
    paused_ = may_pause && lone_requests_ == kLoneRequestsBeforePausing && takes_receive(outgoing_.type) &&
              outgoing_.size == outgoing_.length && stage_ == Stage::Header && responder_.between_requests();
    if (paused_) outgoing_.flags |= Frame::kAlone;
  } else if (must_acknowledge_) {
    source_ = Source::Acknowledgement;
    outgoing_ = {.type = FrameType::Acknowledge};
  } else {
    source_ = Source::Requester;
    return false;
  }
  outgoing_.acknowledged = responder_.executed();
  return true;
}

// True once all of the frame has gone.
inline bool Transport::write_frame() noexcept {
  Slice payload;
  if (source_ == Source::Requester && !requester_.payload(outgoing_, payload)) return false;
  if (source_ == Source::Responder && !responder_.payload(outgoing_, payload)) return false;
  const size_t before = std::exchange(written_, channel_->write(outgoing_, payload.pieces(), written_));
  bytes_handled_ += written_ - before;
  if (written_ != sizeof(Frame) + outgoing_.size) return false;
  if (source_ == Source::Requester) requester_.sent(outgoing_);
  if (source_ == Source::Responder) responder_.sent(outgoing_);
  written_ = 0;
  last_ack_sent_ = outgoing_.acknowledged;
  // A frame that took long to write carries an old count.
  if (!owes_ack()) must_acknowledge_ = false;
  return true;
}

[[gnu::noinline]] bool Transport::transmit(bool may_pause) noexcept {
  assert(!failed());
  const uint32_t start = bytes_handled_;
  const size_t written_at_start = written_;
  int steps = 0;
  for (output_ = Output::Ready; !failed(); ++steps) {
    if (written_ == 0) {
      const Requester::Next next = requester_.next();
      if (paused_ && next != Requester::Next::Nothing) lone_requests_ = 0;
      if (paused_ || (next == Requester::Next::Nothing && !responder_.has_output() && !must_acknowledge_)) {
        output_ = Output::Idle;
        break;
      }
      if ((steps >= kBatchFrames || bytes_handled_ - start >= kBatchBytes) && !must_acknowledge_) break;
      if (!choose_frame(next, may_pause)) {
        requester_.take_local_step();
        continue;
      }
    }
    if (!write_frame()) {
      if (written_ == 0) paused_ = false;  // the frame that promised the pause has not gone
      output_ = Output::Blocked;
      break;
    }
  }
  if (!channel_->push()) output_ = Output::Blocked;
  return steps != 0 || written_ != written_at_start;
}

bool Transport::post_whole(const PlainRequest& request) noexcept {
  if (request.length > channel_->max_payload() || request.segments.size() != 1 ||
      !requester_.may_send_now() || !requester_.may_read(request))
    return false;
  Frame frame = Requester::whole_frame(request);
  frame.acknowledged = responder_.executed();
  const iovec payload{start_of(request.segments[0]), request.length};
  if (channel_->write(frame, {&payload, 1}, 0) == 0) return false;
  requester_.add_sent(request);
  return true;
}

bool Transport::request_ack() noexcept {
  const Frame frame{
      .type = FrameType::Acknowledge, .flags = Frame::kAckRequest, .acknowledged = responder_.executed()};
  return channel_->write(frame, {}, 0) != 0;
}

void Transport::close() noexcept {
  channel_->begin_closing();
  if (!failed()) receive();
  if (written_ == 0) {
    const bool refused = context_.error_status != DAT_DTO_SUCCESS;
    channel_->write_final({.type = refused ? FrameType::Fault : FrameType::Acknowledge,
                           .flags = Frame::kFinal,
                           .acknowledged = responder_.executed(),
                           .value = context_.error_status});
  }
  channel_->stop();
  channel_ = nullptr;
  responder_.return_borrowed();
}

}  // namespace dapl::soft
