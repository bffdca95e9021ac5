#include "soft/protocol/link.h"

namespace dapl::soft {
namespace {

constexpr int kBatchFrames = 32;
constexpr size_t kBatchBytes = 1U << 20;
constexpr int kClosingBatches = 16;

}  // namespace

Link::Link(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, const QueuePairSpec& spec)
    : context_{keys, accessor, events},
      requester_(context_, spec.request_depth, spec.request_segments),
      responder_(context_, spec.receive_depth, spec.receive_segments,
                 static_cast<SharedReceives*>(spec.shared_queue)) {}

void Link::attach(std::unique_ptr<Channel> channel) {
  channel_ = std::move(channel);
  requester_.use(channel_->direct_path(), channel_->traits().smallest_offer);
  responder_.use(channel_->direct_path());
}

// Decides where the payload of `incoming_` goes.
inline bool Link::admit() noexcept {
  payload_left_ = incoming_.size;
  stage_ = Stage::Discard;
  if (incoming_.type >= FrameType::Send && incoming_.type <= FrameType::More) {
    const Responder::Admission admission = responder_.admit(incoming_);
    if (admission == Responder::Admission::Land) stage_ = Stage::Request;
    return admission != Responder::Admission::Failed;
  }
  switch (incoming_.type) {
    case FrameType::Reply: stage_ = Stage::Reply; return requester_.begin_reply(incoming_);
    case FrameType::Acknowledge: return incoming_.size == 0 || context_.bad_frame();
    case FrameType::NotReady:
    case FrameType::Resume:
    case FrameType::Grant:
    case FrameType::Pulled:
    case FrameType::Fault: return incoming_.size == 0 ? requester_.notice(incoming_) : context_.bad_frame();
    default: return context_.bad_frame();
  }
}

inline bool Link::take_payload() noexcept {
  if (stage_ == Stage::Request) return responder_.land(*channel_, payload_left_);
  if (stage_ == Stage::Reply) return requester_.land_reply(*channel_, payload_left_);
  if (payload_left_ != 0) payload_left_ -= channel_->read(nullptr, payload_left_);
  return true;
}

bool Link::receive() noexcept {
  size_t bytes = 0;
  int frames = 0;
  for (; frames < kBatchFrames && bytes < kBatchBytes; ++frames) {
    if (stage_ == Stage::Header && !next_header()) break;
    if (stage_ == Stage::Admission) {
      if (!requester_.acknowledge(incoming_.acknowledged)) break;
      if (responder_.take_at_once(incoming_, channel_->shown())) [[likely]] {
        bytes += incoming_.size;
        stage_ = Stage::Header;
        continue;
      }
      // The consumer has just been given messages, and may replace their receives before the next batch.
      if ((frames != 0 && responder_.would_refuse(incoming_)) || !admit()) break;
    }
    output_waits_ = true;
    const uint32_t before = payload_left_;
    if (!take_payload()) break;
    bytes += before - payload_left_;
    if (payload_left_ != 0) break;
    stage_ = Stage::Header;
  }

  bytes_landed_ += bytes;
  return frames != 0 || bytes != 0;
}

// The two halves take turns. False if the turn goes to a step that needs no frame.
inline bool Link::choose_frame(Requester::Next next, bool owed) noexcept {
  const bool nothing_requested = next == Requester::Next::Nothing;
  if (responder_.has_output() && (nothing_requested || source_ != Source::Responder)) {
    source_ = Source::Responder;
    if (responder_.pulling()) return false;
    responder_.compose(outgoing_, channel_->traits().max_payload);
  } else if (next == Requester::Next::Frame) {
    source_ = Source::Requester;
    requester_.compose(outgoing_, channel_->traits().max_payload);
  } else if (owed) {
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
inline bool Link::write_frame() noexcept {
  Slice payload;
  if (source_ == Source::Requester && !requester_.payload(outgoing_, payload)) return false;
  if (source_ == Source::Responder && !responder_.payload(outgoing_, payload)) return false;
  written_ = channel_->write(outgoing_, payload.pieces(), written_);
  if (written_ != sizeof(Frame) + outgoing_.size) return false;
  if (source_ == Source::Requester) requester_.sent(outgoing_);
  if (source_ == Source::Responder) responder_.sent(outgoing_);
  note_sent();
  return true;
}

bool Link::transmit(bool acknowledge) noexcept {
  output_waits_ = true;
  more_output_ = false;
  size_t bytes = 0;
  for (int steps = 0; !context_.failed; ++steps) {
    if (written_ == 0) {
      const Requester::Next next = requester_.next();
      const bool owed = acknowledge && told_ != responder_.executed();
      output_waits_ = next != Requester::Next::Nothing || responder_.has_output() || owed;
      if (!output_waits_) return steps != 0;
      more_output_ = steps == kBatchFrames || bytes >= kBatchBytes;
      if (more_output_) break;
      if (!choose_frame(next, owed)) {
        bytes += source_ == Source::Responder ? responder_.pull_part() : requester_.take_local_step();
        continue;
      }
    }
    const size_t before = written_;
    if (!write_frame()) return steps != 0 || written_ != before;
    bytes += outgoing_.size;
  }
  return true;
}

void Link::close() noexcept {
  channel_->begin_closing();
  for (int i = 0; i < kClosingBatches && !context_.failed && receive(); ++i) continue;
  const bool refused = context_.verdict != DAT_DTO_SUCCESS;
  if (written_ == 0 && (refused || told_ != responder_.executed())) {
    channel_->write_last({.type = refused ? FrameType::Fault : FrameType::Acknowledge,
                          .acknowledged = responder_.executed(),
                          .value = context_.verdict});
  }

  channel_.reset();
  responder_.return_borrowed();
}

}  // namespace dapl::soft
