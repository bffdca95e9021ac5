// The half of a queue pair that carries out the peer's requests, and trusts nothing in them.
#pragma once

#include "soft/protocol/context.h"
#include "soft/protocol/receives.h"
#include "soft/protocol/segments.h"

namespace dapl::soft {

class Responder {
 public:
  Responder(Context& context, uint32_t depth, uint32_t segments, SharedReceives* shared);

  DAT_RETURN post(Segments segments) { return receives_.post(segments); }
  // Gives back a shared receive that a message had begun to fill.
  void return_borrowed();

  // Requests carried out, fetches aside.
  uint32_t executed() const { return executed_; }
  // A message has been refused, and the peer not yet invited to send it again.
  bool starved() const { return state_ == State::MustRefuse || state_ == State::Refused; }

  // Input.
  bool would_refuse(const Frame& frame) const {
    return takes_receive(frame.type) && state_ == State::Accepting && receives_available() == 0;
  }
  enum class Admission { Land, Discard, Failed };
  Admission admit(const Frame& frame);
  // Lands what has come of the frame's payload, and takes that from `left`. False on a failure.
  bool land(Channel& channel, uint32_t& left);

  // Output.
  bool has_output() const { return !fetches_.empty() || has_notice(); }
  void compose(Frame& frame, uint32_t max_payload) const;
  bool payload(const Frame& frame, Slice& slice);
  void sent(const Frame& frame);

 private:
  // In every state but the first, requests are discarded.
  enum class State : uint8_t { Accepting, MustRefuse, Refused, Resumed };

  struct Fetch {
    DAT_LMR_TRIPLET source;
    uint64_t old_value;
    bool atomic;
  };

  uint32_t receives_available() const { return shared_ != nullptr ? shared_->size() : receives_.size(); }
  bool has_notice() const {
    return state_ == State::MustRefuse || (state_ == State::Refused && receives_available() != 0);
  }
  bool well_formed(const Frame& frame) const;
  bool begin(const Frame& frame);
  bool may_land();
  bool finish();
  bool execute_atomic();
  bool deliver();
  void report(const Arrival& arrival);
  bool fail_receive(Status status);

  Context& context_;
  SharedReceives* shared_;
  ReceiveQueue receives_;  // with a shared queue, only the one being filled
  Accessor receive_accessor_;
  State state_ = State::Accepting;
  uint32_t executed_ = 0;

  // The request that is arriving.
  Frame request_{};
  DAT_LMR_TRIPLET target_{};
  Operands operands_{};
  DAT_LMR_TRIPLET operands_segment_ = segment_at(&operands_, sizeof operands_);
  Landing landing_;

  WorkQueue<Fetch> fetches_{kMaxFetches, 0};
  uint32_t replied_ = 0;  // bytes of the oldest
};

}  // namespace dapl::soft
