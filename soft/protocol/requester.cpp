#include "soft/protocol/requester.h"

namespace dapl::soft {
namespace {

FrameType frame_type(Request::Opcode opcode) {
  switch (opcode) {
    case Request::Opcode::Write: return FrameType::Write;
    case Request::Opcode::WriteWithImmediate: return FrameType::WriteWithImmediate;
    case Request::Opcode::Read: return FrameType::Read;
    case Request::Opcode::SendWithInvalidate: return FrameType::SendWithInvalidate;
    case Request::Opcode::FetchAndAdd: return FrameType::FetchAndAdd;
    case Request::Opcode::CompareAndSwap: return FrameType::CompareAndSwap;
    case Request::Opcode::Datagram: break;  // not advertised
  }
  return FrameType::Send;
}

}  // namespace

Requester::Requester(Context& context, uint32_t depth, uint32_t segments)
    : context_(context), queue_(depth, std::max<size_t>(kMaxInline, Work::trailer_size(segments))) {}

void Requester::add(const Request& request) {
  Work& work = push(frame_type(request.opcode), request.segments, request.length, request.flags);
  work.key = request.remote_key;
  work.address = request.remote_address;
  work.operands = {request.operand, request.swap};
  const bool one_sided = work.type == FrameType::Write || work.type == FrameType::Read;
  if (one_sided && direct_path_ != nullptr && work.length != 0) work.route = Route::Direct;
}

void Requester::add_bind(uint32_t key, Privileges rights) {
  Work& work = push(FrameType::Send, {}, 0, 0);
  work.route = Route::Bind;
  work.key = key;
  work.operands.operand = rights;
}

// Asked before every step, since the consumer may free a region under its requests.
inline bool Requester::accessible(Work& work) const {
  if (work.is_inline) return true;
  const Privileges wanted =
      is_fetch(work.type) ? Privileges{DAT_MEM_PRIV_LOCAL_WRITE_FLAG} : KeyTable::kLocalRead;
  return context_.keys.permits(work.segments(), work.length, context_.accessor, wanted);
}

Requester::Next Requester::classify(Work& work) {
  if (work.route == Route::Direct && in_flight_ != 0) work.route = Route::Frames;
  if (offer_.stage == Offer::Stage::Made || offer_.stage == Offer::Stage::Pushed) return Next::Nothing;
  const bool local =
      work.route == Route::Direct || work.route == Route::Bind || offer_.stage == Offer::Stage::Pushing;
  if (local || !accessible(work)) return in_flight_ == 0 ? Next::LocalStep : Next::Nothing;
  if (in_flight_ >= window_) return Next::Nothing;
  if (fetches_ == 0) return Next::Frame;
  const bool may_follow =
      work.type == FrameType::Read && (work.flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) == 0;
  return may_follow && fetches_ < kMaxFetches ? Next::Frame : Next::Nothing;
}

uint32_t Requester::take_local_step() {
  Work& work = queue_.front();
  if (!accessible(work)) {
    fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION);
  } else if (work.route == Route::Bind) {
    context_.keys.activate(work.key, work.operands.operand);
    complete();
  } else {
    return work.route == Route::Offer ? push_part(work) : copy_directly(work);
  }
  return 0;
}

inline void Requester::slice_local(Work& work, uint32_t size, Slice& slice) const {
  if (work.is_inline) {
    slice.assign(work.trailer(), size);
  } else {
    slice.assign(work.segments(), offset_, size);
  }
}

uint32_t Requester::copy_directly(Work& work) {
  const uint32_t left = work.length - offset_;
  const uint32_t size = left <= DirectCopy::kLargestStep + kTailSize ? left : DirectCopy::kLargestStep;
  Slice local;
  slice_local(work, size, local);
  const DAT_LMR_TRIPLET remote{work.address, work.length, work.key};
  const Privileges right =
      work.type == FrameType::Write ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_REMOTE_READ_FLAG;
  if (!direct_path_->copy({right, remote, offset_, size, local.pieces()})) {
    work.route = Route::Frames;
    offset_ = 0;
    return 0;
  }
  offset_ = size == left ? 0 : offset_ + size;
  if (size == left) complete();
  return size;
}

void Requester::compose(Frame& frame, uint32_t max_payload) const {
  Work& work = queue_[in_flight_];
  const bool first = offset_ == 0 && offer_.stage == Offer::Stage::None;
  frame = {.type = first ? work.type : FrameType::More,
           .flags = work.frame_flags(),
           .size = std::min(work.payload_length() - offset_, max_payload),
           .length = work.length,
           .key = work.key,
           .value = static_cast<uint32_t>(work.operands.operand),
           .address = work.address};
  if (resending_) frame.flags |= Frame::kResent;
  if (offer_.intact) frame.flags |= Frame::kPlaced;
  if (first && work.route == Route::Offer) compose_offer(work, frame);
}

bool Requester::payload(const Frame& frame, Slice& slice) {
  Work& work = queue_[in_flight_];
  if (!accessible(work)) {
    return in_flight_ == 0 ? fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION)
                           : context_.fail("an LMR was freed while a request was sending from it");
  }
  if (is_atomic(work.type)) {
    slice.assign(&work.operands, frame.size);
  } else {
    slice_local(work, frame.size, slice);
  }
  return true;
}

void Requester::sent(const Frame& frame) {
  const Work& work = queue_[in_flight_];
  resending_ = false;
  if ((frame.flags & Frame::kOffer) != 0) offer_.stage = Offer::Stage::Made;
  offset_ += frame.size;
  if (offset_ < work.payload_length()) return;
  offset_ = 0;
  offer_ = {};
  ++in_flight_;
  if (is_fetch(work.type)) ++fetches_;
}

void Requester::rewind() {
  in_flight_ = fetches_ = offset_ = 0;
  offer_ = {};
  rewinding_ = false;
  resending_ = true;
}

inline void Requester::complete() {
  queue_.pop();
  context_.events.request_done(DAT_DTO_SUCCESS);
}

bool Requester::fail_oldest(Status status) {
  context_.failed = true;
  context_.events.request_done(status);
  return false;
}

bool Requester::retire_up_to(uint32_t count) {
  // A channel's last word can be older than the frames before it.
  if (static_cast<int32_t>(count - acknowledged_) < 0) return true;
  if (count - acknowledged_ > in_flight_ - fetches_) return context_.bad_frame();
  for (; acknowledged_ != count; ++acknowledged_) {
    --in_flight_;
    ++window_;
    complete();
  }
  return true;
}

bool Requester::notice(const Frame& frame) {
  if (frame.type == FrameType::Fault) {
    if (queue_.empty()) return context_.fail("the peer found fault with a frame of ours");
    const bool access = frame.value == DAT_DTO_ERR_REMOTE_ACCESS;
    return fail_oldest(access ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_REMOTE_RESPONDER);
  }
  if (frame.type == FrameType::Grant) return take_grant(frame);
  if (frame.type == FrameType::Pulled) return take_pulled(frame);
  if (frame.type == FrameType::Resume) {
    if (!paused_) return context_.bad_frame();
    paused_ = false;
    window_ = std::max(frame.value, 1U);
    return true;
  }
  if (paused_ || queue_.empty() || !takes_receive(queue_.front().type)) return context_.bad_frame();
  paused_ = rewinding_ = resending_ = true;
  return true;
}

bool Requester::begin_reply(const Frame& frame) {
  if (fetches_ == 0 || fetches_ != in_flight_ || rewinding_) return context_.bad_frame();
  Work& work = queue_.front();
  if (!std::exchange(replying_, true)) reply_.begin(work.segments(), work.length);
  return frame.size <= reply_.left() || fail_oldest(DAT_DTO_ERR_BAD_RESPONSE);
}

bool Requester::land_reply(Channel& channel, uint32_t& left) {
  if (!accessible(queue_.front())) return fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION);
  left -= reply_.take(channel, left);
  if (reply_.left() == 0) {
    replying_ = false;
    --fetches_;
    --in_flight_;
    ++window_;
    complete();
  }
  return true;
}

}  // namespace dapl::soft
