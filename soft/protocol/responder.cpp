#include "soft/protocol/responder.h"

namespace dapl::soft {
namespace {

constexpr const char* kWriteRefused =
    "refused the peer's RDMA write: wrong key, zone, range or rights; check the triplet it was given";
constexpr const char* kReadRefused =
    "refused the peer's RDMA read: wrong key, zone, range or rights; check the triplet it was given";
constexpr const char* kAtomicRefused =
    "refused the peer's atomic: wrong key, zone, range or rights; the LMR needs "
    "DAT_IB_MEM_PRIV_REMOTE_ATOMIC";

uint64_t capacity_of(Segments segments) {
  uint64_t capacity = 0;
  for (const DAT_LMR_TRIPLET& segment : segments) capacity += segment.segment_length;
  return capacity;
}

}  // namespace

Responder::Responder(Context& context, uint32_t depth, uint32_t segments, SharedReceives* shared)
    : context_(context),
      shared_(shared),
      receives_(shared != nullptr ? ReceiveQueue(1, shared->segments()) : ReceiveQueue(depth, segments)),
      receive_accessor_{shared != nullptr ? shared->zone() : context.accessor.zone,
                        context.accessor.queue_pair} {}

void Responder::return_borrowed() {
  if (shared_ != nullptr && !receives_.empty()) report({.status = DAT_DTO_ERR_FLUSHED});
}

inline bool Responder::well_formed(const Frame& frame) const {
  if (frame.type == FrameType::More) return frame.size != 0 && frame.size <= placement_.left();
  if (placement_.left() != 0 || frame.length > kMaxTransfer) return false;
  if (frame.type == FrameType::Read) return frame.size == 0;
  if (is_atomic(frame.type)) return frame.size == sizeof(Operands) && frame.length == sizeof(uint64_t);
  return frame.size <= frame.length;
}

Responder::StallReason Responder::stall_reason(const Frame& frame) const {
  const bool heeded =
      state_ == State::Accepting || (state_ == State::Resumed && (frame.flags & Frame::kResent) != 0);
  if (!heeded || !is_request(frame.type) || frame.type == FrameType::More) return StallReason::None;
  if (is_rd_atomic(frame.type) ? rd_atomics_.full() : !rd_atomics_.empty()) return StallReason::Replies;
  const bool has_none = receives_.empty() && (shared_ == nullptr || shared_->empty());
  return takes_receive(frame.type) && has_none ? StallReason::NoReceive : StallReason::None;
}

inline bool Responder::begin(const Frame& frame) {
  request_ = frame;
  target_ = {frame.address, frame.length, frame.key};
  if (takes_receive(frame.type) && receives_.empty()) shared_->lend(receives_);
  if (is_send(frame.type)) [[likely]] {
    const Segments segments = receives_.front().segments();
    if (frame.length > capacity_of(segments)) return fail_receive(DAT_DTO_ERR_LOCAL_LENGTH);
    placement_.begin(segments, frame.length);
  } else if (is_write(frame.type)) {
    placement_.begin({&target_, 1}, frame.length);
  } else {
    placement_.begin({&operands_segment_, 1}, frame.size);
  }
  return true;
}

Responder::Admission Responder::admit(const Frame& frame) {
  if (state_ != State::Accepting) [[unlikely]] {
    if (state_ != State::Resumed || (frame.flags & Frame::kResent) == 0) return Admission::Discard;
    state_ = State::Accepting;
  }
  if (!well_formed(frame)) {
    context_.bad_frame();
    return Admission::Failed;
  }
  if (frame.type == FrameType::More) return Admission::Land;
  if (const StallReason reason = stall_reason(frame); reason != StallReason::None) {
    state_ = State::MustRefuse;
    lacks_receive_ = reason == StallReason::NoReceive;
    if (lacks_receive_ && shared_ != nullptr) context_.owner.needs_shared_receive();
    return Admission::Discard;
  }
  return begin(frame) ? Admission::Land : Admission::Failed;
}

// Asked of the whole transfer before every step, since the consumer may free a region at any time.
bool Responder::may_land() {
  if (is_send(request_.type)) [[likely]] {
    return context_.permits(receives_.front().segments(), request_.length, receive_accessor_,
                            DAT_MEM_PRIV_LOCAL_WRITE_FLAG) ||
           fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION);
  }
  return !is_write(request_.type) ||
         context_.permits(target_, context_.accessor, DAT_MEM_PRIV_REMOTE_WRITE_FLAG) ||
         context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS, kWriteRefused);
}

inline bool Responder::deliver() {
  Arrival arrival{.length = request_.length};
  if (request_.type == FrameType::WriteWithImmediate) {
    arrival.kind = Arrival::Kind::WriteWithImmediate;
    arrival.value = request_.value;
  } else if (request_.type == FrameType::SendWithInvalidate) {
    if (!context_.keys.invalidate(request_.key, context_.accessor)) {
      return context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS,
                             "the peer tried to invalidate a key that is not an RMR bound to this endpoint");
    }
    arrival.kind = Arrival::Kind::SendWithInvalidate;
    arrival.value = request_.key;
  }
  report(arrival);
  return true;
}

inline bool Responder::finish() {
  if (is_rd_atomic(request_.type)) {
    rd_atomics_.push() = {target_, operands_, request_.type};
    return true;
  }
  if (takes_receive(request_.type) && !deliver()) return false;
  ++executed_;
  return true;
}

bool Responder::land(FrameChannel& channel, uint32_t& left, uint32_t most) {
  if (!may_land()) return false;
  left -= placement_.take(channel, std::min(left, most));
  return placement_.left() != 0 || finish();
}

bool Responder::execute_atomic(RdAtomic& request) {
  if (request.source.virtual_address % sizeof(uint64_t) != 0) {
    return context_.refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "refused the peer's atomic: not aligned to 8 bytes");
  }
  if (!context_.permits(request.source, context_.accessor, DAT_IB_MEM_PRIV_REMOTE_ATOMIC)) {
    return context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS, kAtomicRefused);
  }
  auto* word = reinterpret_cast<uint64_t*>(request.source.virtual_address);
  auto& [operand, swap] = request.operands;
  operand = request.type == FrameType::FetchAndAdd ? __sync_fetch_and_add(word, operand)
                                                   : __sync_val_compare_and_swap(word, operand, swap);
  request.type = FrameType::Reply;
  return true;
}

bool Responder::fail_receive(Status status) {
  context_.failed = true;
  context_.error_status = DAT_DTO_ERR_REMOTE_RESPONDER;
  report({.status = status});
  return false;
}

void Responder::compose(Frame& frame, uint32_t max_payload) const {
  if (!rd_atomics_.empty()) {
    const uint32_t length = rd_atomics_.front().source.segment_length;
    frame = {.type = FrameType::Reply, .size = std::min(length - replied_, max_payload), .length = length};
  } else if (state_ == State::MustRefuse) {
    frame = {.type = FrameType::RnrNak};
  } else {
    frame = {.type = FrameType::Resume, .value = std::max(receives_.size(), 1U)};
  }
}

bool Responder::payload(const Frame& frame, Slice& slice) {
  if (frame.type != FrameType::Reply) return true;
  RdAtomic& request = rd_atomics_.front();
  if (request.type != FrameType::Read) {
    slice.assign(&request.operands.operand, frame.size);
    return request.type == FrameType::Reply || execute_atomic(request);
  }
  slice.assign({&request.source, 1}, replied_, frame.size);
  return context_.permits(request.source, context_.accessor, DAT_MEM_PRIV_REMOTE_READ_FLAG) ||
         context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS, kReadRefused);
}

void Responder::sent(const Frame& frame) {
  if (frame.type != FrameType::Reply) {
    state_ = frame.type == FrameType::RnrNak ? State::Refused : State::Resumed;
    return;
  }
  replied_ += frame.size;
  if (replied_ < rd_atomics_.front().source.segment_length) return;
  replied_ = 0;
  rd_atomics_.pop();
}

}  // namespace dapl::soft
