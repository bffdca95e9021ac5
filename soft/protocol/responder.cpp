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
  if (frame.type == FrameType::More) return frame.size != 0 && frame.size <= landing_.left();
  if (landing_.left() != 0 || frame.length > kMaxTransfer) return false;
  if (frame.type == FrameType::Read) return frame.size == 0;
  if (is_atomic(frame.type)) return frame.size == sizeof(Operands) && frame.length == sizeof(uint64_t);
  return frame.size <= frame.length;
}

Responder::Obstacle Responder::obstacle(const Frame& frame) const {
  const bool heeded =
      state_ == State::Accepting || (state_ == State::Resumed && (frame.flags & Frame::kResent) != 0);
  if (!heeded || !is_request(frame.type) || frame.type == FrameType::More) return Obstacle::None;
  if (is_fetch(frame.type) ? fetches_.full() : !fetches_.empty()) return Obstacle::Replies;
  return takes_receive(frame.type) && receives_available() == 0 ? Obstacle::NoReceive : Obstacle::None;
}

inline bool Responder::begin(const Frame& frame) {
  request_ = frame;
  target_ = {frame.address, frame.length, frame.key};
  if (takes_receive(frame.type) && receives_.empty()) shared_->lend(receives_);
  if (is_send(frame.type)) [[likely]] {
    const Segments segments = receives_.front().segments();
    if (frame.length > capacity_of(segments)) return fail_receive(DAT_DTO_ERR_LOCAL_LENGTH);
    landing_.begin(segments, frame.length);
  } else if (is_write(frame.type)) {
    landing_.begin({&target_, 1}, frame.length);
  } else {
    landing_.begin({&operands_segment_, 1}, frame.size);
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
  if (obstacle(frame) != Obstacle::None) {
    state_ = State::MustRefuse;
    refused_needs_receive_ = takes_receive(frame.type);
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
  if (is_fetch(request_.type)) {
    fetches_.push() = {target_, operands_, request_.type};
    return true;
  }
  if (takes_receive(request_.type) && !deliver()) return false;
  ++executed_;
  return true;
}

bool Responder::land(FrameChannel& channel, uint32_t& left, uint32_t most) {
  if (!may_land()) return false;
  left -= landing_.take(channel, std::min(left, most));
  return landing_.left() != 0 || finish();
}

bool Responder::execute_atomic(Fetch& fetch) {
  if (fetch.source.virtual_address % sizeof(uint64_t) != 0) {
    return context_.refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "refused the peer's atomic: not aligned to 8 bytes");
  }
  if (!context_.permits(fetch.source, context_.accessor, DAT_IB_MEM_PRIV_REMOTE_ATOMIC)) {
    return context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS, kAtomicRefused);
  }
  auto* word = reinterpret_cast<uint64_t*>(fetch.source.virtual_address);
  auto& [operand, swap] = fetch.operands;
  operand = fetch.type == FrameType::FetchAndAdd ? __sync_fetch_and_add(word, operand)
                                                 : __sync_val_compare_and_swap(word, operand, swap);
  fetch.type = FrameType::Reply;
  return true;
}

bool Responder::fail_receive(Status status) {
  context_.failed = true;
  context_.verdict = DAT_DTO_ERR_REMOTE_RESPONDER;
  report({.status = status});
  return false;
}

void Responder::compose(Frame& frame, uint32_t max_payload) const {
  if (!fetches_.empty()) {
    const uint32_t length = fetches_.front().source.segment_length;
    frame = {.type = FrameType::Reply, .size = std::min(length - replied_, max_payload), .length = length};
  } else if (state_ == State::MustRefuse) {
    frame = {.type = FrameType::NotReady};
  } else {
    frame = {.type = FrameType::Resume, .value = refused_needs_receive_ ? receives_available() : kMaxFetches};
  }
}

bool Responder::payload(const Frame& frame, Slice& slice) {
  if (frame.type != FrameType::Reply) return true;
  Fetch& fetch = fetches_.front();
  if (fetch.type != FrameType::Read) {
    slice.assign(&fetch.operands.operand, frame.size);
    return fetch.type == FrameType::Reply || execute_atomic(fetch);
  }
  slice.assign({&fetch.source, 1}, replied_, frame.size);
  return context_.permits(fetch.source, context_.accessor, DAT_MEM_PRIV_REMOTE_READ_FLAG) ||
         context_.refuse(DAT_DTO_ERR_REMOTE_ACCESS, kReadRefused);
}

void Responder::sent(const Frame& frame) {
  if (frame.type != FrameType::Reply) {
    state_ = frame.type == FrameType::NotReady ? State::Refused : State::Resumed;
    return;
  }
  replied_ += frame.size;
  if (replied_ < fetches_.front().source.segment_length) return;
  replied_ = 0;
  fetches_.pop();
}

}  // namespace dapl::soft
