#include "soft/protocol/requester.h"

namespace dapl::soft {
namespace {

// A request that follows a read is refused, and sent again, if the reply has not left the responder by then.
// So it follows only replies that a channel can take at once. Behind longer ones a round trip matters little.
constexpr uint32_t kMostReplyBytesFollowed = 64U << 10;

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
  add(PlainRequest{frame_type(request.opcode), request.segments, request.length, request.flags,
                   request.remote_key, request.remote_address});
  Work& work = queue_[queue_.size() - 1];
  work.operands = {request.operand, request.swap};
}

void Requester::add_bind(uint32_t key, Privileges rights) {
  add(PlainRequest{.type = FrameType::Send, .key = key});
  Work& work = queue_[queue_.size() - 1];
  work.method = Method::Bind;
  work.operands.operand = rights;
}

// Asked before every step, since the consumer may free a region under its requests.
inline bool Requester::accessible(Work& work) const {
  if (work.is_inline) return true;
  const Privileges wanted =
      is_rd_atomic(work.type) ? Privileges{DAT_MEM_PRIV_LOCAL_WRITE_FLAG} : KeyTable::kLocalRead;
  return context_.permits(work.segments(), work.length, context_.accessor, wanted);
}

inline bool Requester::may_follow_rd_atomics(const Work& work) const {
  if (work.fenced()) return false;
  return is_rd_atomic(work.type) ? rd_atomics_ < kMaxRdAtomics : reply_bytes_ <= kMostReplyBytesFollowed;
}

Requester::Next Requester::classify(Work& work) {
  if (work.method != Method::Frames || !accessible(work))
    return in_flight_ == 0 && work.method != Method::BindUnderWay ? Next::LocalStep : Next::Nothing;
  const bool may_go = in_flight_ < window_ && (rd_atomics_ == 0 || may_follow_rd_atomics(work));
  return may_go ? Next::Frame : Next::Nothing;
}

// A bind, or the failure of a request whose memory is not accessible.
void Requester::take_local_step() {
  assert(in_flight_ == 0);
  Work& work = queue_.front();
  if (work.method != Method::Bind) {
    fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION);
    return;
  }
  context_.keys.activate(work.key, work.operands.operand);
  work.method = Method::BindUnderWay;
  context_.owner.key_removed();
}

void Requester::finish_bind() {
  assert(queue_.front().method == Method::BindUnderWay);
  complete();
}

void Requester::compose(Frame& frame, uint32_t max_payload) const {
  const Work& work = queue_[in_flight_];
  const bool has_immediate = work.type == FrameType::WriteWithImmediate;
  frame = {.type = offset_ == 0 ? work.type : FrameType::More,
           .flags = flow_ == Flow::Resending ? Frame::kResent : uint8_t{0},
           .size = std::min(work.payload_length() - offset_, max_payload),
           .length = work.length,
           .key = work.key,
           .value = has_immediate ? static_cast<uint32_t>(work.operands.operand) : 0,
           .address = work.address};
}

bool Requester::payload(const Frame& frame, Slice& slice) {
  Work& work = queue_[in_flight_];
  if (!accessible(work)) {
    return in_flight_ == 0 ? fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION)
                           : context_.fail("an LMR was freed while a request was sending from it");
  }
  if (is_atomic(work.type)) {
    slice.assign(&work.operands, frame.size);
  } else if (work.is_inline) {
    slice.assign(work.trailer(), frame.size);
  } else {
    slice.assign(work.segments(), offset_, frame.size);
  }
  return true;
}

void Requester::sent(const Frame& frame) {
  const Work& work = queue_[in_flight_];
  if (flow_ == Flow::Resending && !rewind_due_) flow_ = Flow::Open;
  bytes_moved_ += frame.size;
  offset_ += frame.size;
  if (offset_ < work.payload_length()) return;
  offset_ = 0;
  ++in_flight_;
  if (!is_rd_atomic(work.type)) return;
  ++rd_atomics_;
  reply_bytes_ += work.length;
}

void Requester::rewind() {
  in_flight_ = rd_atomics_ = offset_ = 0;
  reply_bytes_ = 0;
  rewind_due_ = false;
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
  // What a channel has published can be newer than the frames that follow.
  if (static_cast<int32_t>(count - acknowledged_) < 0) return true;
  if (count - acknowledged_ > in_flight_ - rd_atomics_) return context_.bad_frame();
  for (uint32_t left = count - std::exchange(acknowledged_, count); left != 0; --left) {
    if (rd_atomics_ != 0 && is_rd_atomic(queue_.front().type)) return context_.bad_frame();
    --in_flight_;
    ++window_;
    complete();
  }
  return true;
}

bool Requester::acknowledge_ahead(uint32_t count) {
  const uint32_t before = acknowledged_;
  if (rd_atomics_ != 0 && static_cast<int32_t>(count - before) > 0) {
    uint32_t ahead = 0;
    while (ahead != count - before && !is_rd_atomic(queue_[ahead].type)) ++ahead;
    count = before + ahead;
  }
  return acknowledge(count) && acknowledged_ != before;
}

bool Requester::take_response(const Frame& frame) {
  if (frame.type == FrameType::Fault) {
    if (queue_.empty()) return context_.fail("the peer found fault with a frame of ours");
    const bool access = frame.value == DAT_DTO_ERR_REMOTE_ACCESS;
    return fail_oldest(access ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_REMOTE_RESPONDER);
  }
  if (frame.type == FrameType::Resume) {
    if (flow_ != Flow::Refused) return context_.bad_frame();
    flow_ = Flow::Resending;
    window_ = std::max(frame.value, 1U);
    return true;
  }
  if (flow_ == Flow::Refused || queue_.empty() || queue_.front().method != Method::Frames || replying_)
    return context_.bad_frame();
  flow_ = Flow::Refused;
  rewind_due_ = true;
  return true;
}

bool Requester::begin_reply(const Frame& frame) {
  if (in_flight_ == 0 || !is_rd_atomic(queue_.front().type) || rewind_due_) return context_.bad_frame();
  Work& work = queue_.front();
  if (!std::exchange(replying_, true)) reply_.begin(work.segments(), work.length);
  return frame.size <= reply_.left() || fail_oldest(DAT_DTO_ERR_BAD_RESPONSE);
}

bool Requester::land_reply(FrameChannel& channel, uint32_t& left, uint32_t most) {
  if (!accessible(queue_.front())) return fail_oldest(DAT_DTO_ERR_LOCAL_PROTECTION);
  const uint32_t landed = reply_.take(channel, std::min(left, most));
  left -= landed;
  bytes_moved_ += landed;
  if (reply_.left() == 0) {
    replying_ = false;
    --rd_atomics_;
    reply_bytes_ -= queue_.front().length;
    --in_flight_;
    ++window_;
    complete();
  }
  return true;
}

}  // namespace dapl::soft
