#pragma once

#include "soft/protocol/context.h"
#include "soft/protocol/receives.h"
#include "soft/protocol/segments.h"

namespace dapl::soft {

// The half of a queue pair that carries out the peer's requests, in order, and trusts nothing in them.
//
// A read or an atomic is only noted when it comes, and carried out when its reply is written. No other kind
// of request is taken until all those replies have gone, so nothing changes memory that a read has still to
// take.
class Responder {
 public:
  Responder(Context& context, uint32_t depth, uint32_t segments, SharedReceives* shared);

  DAT_RETURN post(Segments segments) { return receives_.post(segments); }
  // Gives back a shared receive that a message had begun to fill.
  void return_borrowed();

  // Requests carried out, but for reads and atomics; and those of them that took a receive. Both wrap.
  uint32_t executed() const { return executed_; }
  uint32_t delivered() const { return delivered_; }
  // A message has been refused for want of a receive, and the peer not yet invited to send it again.
  bool lacks_receive() const { return lacks_receive_; }
  void invite() { lacks_receive_ = false; }

  // Input. First the fast path, for a plain send or write that is all at hand and lands in one piece. It
  // needs between_requests(), and returns false, with nothing done, for any other frame.
  bool between_requests() const {
    return state_ == State::Accepting && placement_.left() == 0 && rd_atomics_.empty();
  }
  bool receive_fast(const Frame& frame, const std::byte* payload);
  // Why admit() would refuse this frame.
  enum class StallReason : uint8_t { None, Replies, NoReceive };
  StallReason stall_reason(const Frame& frame) const;
  enum class Admission { Land, Discard, Failed };
  Admission admit(const Frame& frame);
  // Lands up to `most` of what has come of the frame's payload, and takes that from `left`. False on a
  // failure.
  bool land(FrameChannel& channel, uint32_t& left, uint32_t most);

  // Output.
  bool has_output() const {
    return !rd_atomics_.empty() || (state_ != State::Accepting && has_flow_control_frame());
  }
  void compose(Frame& frame, uint32_t max_payload) const;
  bool payload(const Frame& frame, Slice& slice);
  void sent(const Frame& frame);

 private:
  // In every state but the first, requests are discarded.
  enum class State : uint8_t { Accepting, MustRefuse, Refused, Resumed };

  struct RdAtomic {
    DAT_LMR_TRIPLET source;
    Operands operands;  // once an atomic has been carried out, the first is the old value
    FrameType type;     // Reply: an atomic that has been carried out
  };

  bool has_receive() { return !receives_.empty() || (shared_ != nullptr && shared_->lend(receives_)); }
  bool has_flow_control_frame() const {
    return state_ == State::MustRefuse || (state_ == State::Refused && !lacks_receive_);
  }
  bool well_formed(const Frame& frame) const;
  bool begin(const Frame& frame);
  bool may_land();
  bool finish();
  bool execute_atomic(RdAtomic& request);
  bool deliver();
  void report(const Arrival& arrival);
  bool fail_receive(Status status);

  Context& context_;
  SharedReceives* shared_;
  ReceiveQueue receives_;  // with a shared queue, only the one being filled
  Accessor receive_accessor_;
  State state_ = State::Accepting;
  bool lacks_receive_ = false;
  uint32_t executed_ = kFirstCount;
  uint32_t delivered_ = 0;

  Fifo<RdAtomic> rd_atomics_{kMaxRdAtomics, 0};
  uint32_t replied_ = 0;  // bytes of the oldest

  // The request that is arriving.
  Placement placement_;
  Frame request_{};
  DAT_LMR_TRIPLET target_{};
  Operands operands_{};
  DAT_LMR_TRIPLET operands_segment_ = segment_at(&operands_, sizeof operands_);
};

inline void Responder::report(const Arrival& arrival) {
  SharedReceive* const shared = receives_.front().shared;
  receives_.pop();
  ++delivered_;
  if (shared_ != nullptr) {
    context_.events.shared_receive_done(shared, arrival);
  } else {
    context_.events.receive_done(arrival);
  }
}

inline bool Responder::receive_fast(const Frame& frame, const std::byte* payload) {
  if (frame.type == FrameType::Write) {
    const DAT_LMR_TRIPLET target{frame.address, frame.length, frame.key};
    if (!context_.permits(target, context_.accessor, DAT_MEM_PRIV_REMOTE_WRITE_FLAG)) return false;
    place(start_of(target), payload, frame.length);
    ++executed_;
    return true;
  }

  if (frame.type != FrameType::Send || !has_receive()) return false;
  const Segments segments = receives_.front().segments();
  if (segments.empty() || segments[0].segment_length < frame.length) return false;
  const DAT_LMR_TRIPLET filled{segments[0].virtual_address, frame.length, segments[0].lmr_context};
  if (!context_.permits(filled, receive_accessor_, DAT_MEM_PRIV_LOCAL_WRITE_FLAG)) return false;
  place(start_of(filled), payload, frame.length);
  ++executed_;
  report({.length = frame.length});
  return true;
}

}  // namespace dapl::soft
