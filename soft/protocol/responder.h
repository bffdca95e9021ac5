// The half of a queue pair that carries out the peer's requests, and trusts nothing in them.
#pragma once

#include "soft/protocol/context.h"
#include "soft/protocol/receives.h"
#include "soft/protocol/segments.h"

namespace dapl::soft {

class Responder {
 public:
  Responder(Context& context, uint32_t depth, uint32_t segments, SharedReceives* shared);

  void use(DirectPath* path) { direct_path_ = path; }

  DAT_RETURN post(Segments segments) { return receives_.post(segments); }
  // Gives back a shared receive that a message had begun to fill.
  void return_borrowed();

  // Requests carried out, fetches aside.
  uint32_t executed() const { return executed_; }
  // A message has been refused, and the peer not yet invited to send it again.
  bool starved() const { return state_ == State::MustRefuse || state_ == State::Refused; }

  // Input. First the short way, for a plain send that is all at hand and fits the first segment of its
  // receive. False, with nothing done, for anything else.
  bool take_at_once(const Frame& frame, const std::byte* payload);
  bool would_refuse(const Frame& frame) const {
    return takes_receive(frame.type) && state_ == State::Accepting && receives_available() == 0;
  }
  enum class Admission { Land, Discard, Failed };
  Admission admit(const Frame& frame);
  // Lands what has come of the frame's payload, and takes that from `left`. False on a failure.
  bool land(Channel& channel, uint32_t& left);

  // Output.
  bool has_output() const { return !fetches_.empty() || has_notice() || offer_.stage != Offer::Stage::None; }
  // The output waits for a step of our own copy, which returns the bytes it moved.
  bool pulling() const { return offer_.stage == Offer::Stage::Pulling; }
  uint32_t pull_part();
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

  // The send that is arriving, while both ends copy it.
  struct Offer {
    enum class Stage : uint8_t { None, MustGrant, Pulling, MustReport };
    Stage stage = Stage::None;
    bool granted = false;  // and no copy of ours has failed
    uint32_t split = 0;
    uint32_t position = 0;
  };

  uint32_t receives_available() const {
    return receives_.size() + (shared_ != nullptr ? shared_->size() : 0);
  }
  bool has_receive() { return !receives_.empty() || (shared_ != nullptr && shared_->lend(receives_)); }
  bool has_notice() const {
    return state_ == State::MustRefuse || (state_ == State::Refused && receives_available() != 0);
  }
  bool well_formed(const Frame& frame) const;
  bool begin(const Frame& frame);
  void take_offer();
  void compose_for_offer(Frame& frame) const;
  void sent_for_offer();
  bool may_land();
  bool finish();
  bool execute_atomic();
  bool deliver();
  void report(const Arrival& arrival);
  bool fail_receive(Status status);

  Context& context_;
  SharedReceives* shared_;
  DirectPath* direct_path_ = nullptr;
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
  Offer offer_;

  WorkQueue<Fetch> fetches_{kMaxFetches, 0};
  uint32_t replied_ = 0;  // bytes of the oldest
};

inline void Responder::report(const Arrival& arrival) {
  SharedReceive* const shared = receives_.front().shared;
  receives_.pop();
  if (shared_ != nullptr) {
    context_.events.shared_receive_done(shared, arrival);
  } else {
    context_.events.receive_done(arrival);
  }
}

inline bool Responder::take_at_once(const Frame& frame, const std::byte* payload) {
  if (frame.type != FrameType::Send || frame.flags > Frame::kSolicited || frame.size != frame.length ||
      payload == nullptr)
    return false;
  if (state_ != State::Accepting || landing_.left() != 0 || !fetches_.empty() || !has_receive()) return false;
  const Segments segments = receives_.front().segments();
  if (segments.empty() || segments[0].segment_length < frame.length) return false;
  const DAT_LMR_TRIPLET filled{segments[0].virtual_address, frame.length, segments[0].lmr_context};
  if (!context_.keys.permits(filled, receive_accessor_, DAT_MEM_PRIV_LOCAL_WRITE_FLAG)) return false;

  place(start_of(filled), payload, frame.length);
  ++executed_;
  report({.length = frame.length, .solicited = frame.flags != 0});
  return true;
}

}  // namespace dapl::soft
