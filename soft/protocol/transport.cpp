#include "soft/protocol/transport.h"

namespace dapl::soft {
namespace {

constexpr int kClosingBatches = 64;

}  // namespace

Transport::Transport(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events,
                     const QueuePairSpec& spec)
    : context_{keys, accessor, events},
      shares_queue_(spec.request_queue == spec.receive_queue),
      requester_(context_, spec.request_depth, spec.request_segments),
      responder_(context_, spec.receive_depth, spec.receive_segments,
                 static_cast<SharedReceives*>(spec.shared_queue)) {}

void Transport::attach(FrameChannel& channel) {
  channel_ = &channel;
  requester_.set_pipelined(channel.traits().pipelined);
  told_ = channel.traits().first_count;
  requester_.count_from(told_);
  responder_.count_from(told_);
  output_ = Output::Due;
}

// Holding a request also holds every frame behind it, so we must be waiting for none of those. In particular,
// two ends never both hold for replies, because each would have a fetch in flight.
inline bool Transport::may_hold(Responder::Obstacle obstacle) const noexcept {
  if (!channel_->traits().pipelined || channel_->end().cause != nullptr) return false;
  if (obstacle == Responder::Obstacle::Replies) return requester_.fetches() == 0;
  return requester_.in_flight() == 0 && !requester_.has_unsent() && !hold_expired_;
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
    case FrameType::Acknowledge: return incoming_.size == 0 || context_.bad_frame();
    case FrameType::NotReady:
    case FrameType::Resume:
    case FrameType::Fault:
      output_ = Output::Due;
      return incoming_.size == 0 ? requester_.notice(incoming_) : context_.bad_frame();
    default: return context_.bad_frame();
  }
}

inline bool Transport::take_payload(uint32_t most) noexcept {
  if (stage_ == Stage::Request) return responder_.land(*channel_, payload_left_, most);
  if (stage_ == Stage::Reply) return requester_.land_reply(*channel_, payload_left_, most);
  if (payload_left_ != 0) payload_left_ -= channel_->read(nullptr, std::min(payload_left_, most));
  return true;
}

// Any frame that Responder::take_at_once does not take. True once it is finished with.
[[gnu::noinline]] bool Transport::receive_slow(bool first, uint32_t budget) noexcept {
  if (answered_) complete_answered();  // before this frame can fail the queue pair
  if (stage_ == Stage::Admission) {
    if (const Responder::Obstacle obstacle = responder_.obstacle(incoming_);
        obstacle != Responder::Obstacle::None) {
      if (may_hold(obstacle)) held_ = obstacle;
      // By the next batch the replies may have gone, or the consumer replaced the receives just used.
      if (held_ != Responder::Obstacle::None || !first) return false;
    }
    if (!admit()) return false;
  }
  const uint32_t before = payload_left_;
  if (!take_payload(budget)) return false;
  bytes_received_ += before - payload_left_;
  return payload_left_ == 0;
}

[[gnu::noinline]] bool Transport::receive() noexcept { return receive(*channel_, false); }

void Transport::acknowledged_up_to(uint32_t count) noexcept {
  if (count != requester_.acknowledged()) answered_ = false;
  if (requester_.acknowledge(count) && requester_.has_unsent()) output_ = Output::Due;
}

// The two halves take turns. False if the turn goes to a step that needs no frame.
inline bool Transport::choose_frame(Requester::Next next) noexcept {
  if (responder_.has_output() && (next == Requester::Next::Nothing || source_ != Source::Responder)) {
    source_ = Source::Responder;
    responder_.compose(outgoing_, channel_->traits().max_payload);
  } else if (next == Requester::Next::Frame) {
    source_ = Source::Requester;
    if (requester_.compose(outgoing_, channel_->traits().max_payload)) outgoing_.flags |= ack_request_flag_;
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
  const size_t before =
      std::exchange(written_, channel_->write(outgoing_, payload.pieces(), written_, false));
  bytes_sent_ += written_ - before;
  if (written_ != sizeof(Frame) + outgoing_.size) return false;
  if (source_ == Source::Requester) requester_.sent(outgoing_);
  if (source_ == Source::Responder) responder_.sent(outgoing_);
  note_sent(outgoing_);
  return true;
}

[[gnu::noinline]] bool Transport::transmit() noexcept {
  assert(!failed());
  const uint32_t start = bytes_sent_;
  const size_t written_at_start = written_;
  int steps = 0;
  for (output_ = Output::Due; !failed(); ++steps) {
    if (written_ == 0) {
      const Requester::Next next = requester_.next();
      if (next == Requester::Next::Nothing && !responder_.has_output() && !must_acknowledge_) {
        output_ = Output::Idle;
        break;
      }
      if (steps == kBatchFrames || bytes_sent_ - start >= kBatchBytes) break;
      if (!choose_frame(next)) {
        bytes_sent_ += requester_.take_local_step();
        continue;
      }
    }
    if (!write_frame()) {
      output_ = Output::Blocked;
      break;
    }
  }
  if (!channel_->push()) output_ = Output::Blocked;
  return steps != 0 || written_ != written_at_start;
}

[[gnu::noinline]] void Transport::ask() noexcept {
  if (written_ != 0 || !(output_ == Output::Blocked ? unasked_frame_ : unasked_request_)) return;
  source_ = Source::Acknowledgement;
  outgoing_ = {
      .type = FrameType::Acknowledge, .flags = Frame::kAckRequest, .acknowledged = responder_.executed()};
  written_ = channel_->write(outgoing_, {}, 0, true);
  if (written_ == sizeof(Frame)) {
    note_sent(outgoing_);
  } else {
    output_ = Output::Blocked;
  }
}

void Transport::close() noexcept {
  if (answered_ && !failed()) complete_answered();
  hold_expired_ = true;
  channel_->begin_closing();
  for (int i = 0; i < kClosingBatches && !failed() && receive(); ++i) stop_holding();
  if (written_ == 0) {
    const bool refused = context_.verdict != DAT_DTO_SUCCESS;
    channel_->write_last({.type = refused ? FrameType::Fault : FrameType::Acknowledge,
                          .acknowledged = responder_.executed(),
                          .value = context_.verdict});
  }
  channel_->stop();
  channel_ = nullptr;
  responder_.return_borrowed();
}

}  // namespace dapl::soft
