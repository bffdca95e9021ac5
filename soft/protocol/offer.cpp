// Large sends that both ends copy at once, straight from buffer to buffer.
//
//   requester                        responder
//   Send with kOffer, no payload ->  takes a receive
//                                <-  Grant: where the receive lies, and where to split
//   writes the second part           reads the first part
//                                <-  Pulled
//   More with kPlaced: the tail  ->  completes the receive
//
// If the responder declines, or either copy fails, the whole payload follows in More frames.
#include "soft/protocol/requester.h"
#include "soft/protocol/responder.h"

namespace dapl::soft {

// The responder can read only from a single segment; without a key it leaves all to us.
void Requester::compose_offer(Work& work, Frame& frame) const {
  frame.flags |= Frame::kOffer;
  frame.size = 0;
  if (work.segment_count != 1) return;
  frame.address = work.segments()[0].virtual_address;
  frame.key = work.segments()[0].lmr_context;
}

bool Requester::take_grant(const Frame& frame) {
  if (offer_.stage != Offer::Stage::Made || in_flight_ != 0 || rewinding_) return context_.bad_frame();
  if (frame.length == 0) {
    offer_.stage = Offer::Stage::Over;
    return true;
  }
  if (frame.length != queue_.front().length || frame.value >= frame.length - kTailSize)
    return context_.bad_frame();
  offer_ = {
      .stage = Offer::Stage::Pushing, .target = {frame.address, frame.length, frame.key}, .intact = true};
  offset_ = frame.value;
  return true;
}

bool Requester::take_pulled(const Frame& frame) {
  const bool granted = offer_.stage == Offer::Stage::Pushing || offer_.stage == Offer::Stage::Pushed;
  if (!granted || std::exchange(offer_.pulled, true)) return context_.bad_frame();
  offer_.intact = offer_.intact && frame.value != 0;
  settle_offer();
  return true;
}

uint32_t Requester::push_part(Work& work) {
  const uint32_t end = work.length - kTailSize;
  const uint32_t size = std::min(end - offset_, DirectCopy::kLargestStep);
  Slice local;
  local.assign(work.segments(), offset_, size);
  offer_.intact = offer_.intact && direct_path_->copy({DAT_MEM_PRIV_LOCAL_WRITE_FLAG, offer_.target, offset_,
                                                       size, local.pieces()});
  offset_ += size;
  if (offset_ == end || !offer_.intact) offer_.stage = Offer::Stage::Pushed;
  settle_offer();
  return size;
}

void Requester::settle_offer() {
  if (offer_.stage != Offer::Stage::Pushed || !offer_.pulled) return;
  offer_.stage = Offer::Stage::Over;
  if (!offer_.intact) offset_ = 0;
}

// A grant shows the receive's key, which opens its whole region. So it goes only to a process that the system
// lets us copy with, and a peer over TCP learns nothing.
void Responder::take_offer() {
  const Segments segments = receives_.front().segments();
  offer_ = {.stage = Offer::Stage::MustGrant,
            .granted = direct_path_ != nullptr && segments[0].segment_length >= request_.length,
            .split = request_.key != 0 ? (request_.length - kTailSize) / 2 : 0};
}

void Responder::compose_for_offer(Frame& frame) const {
  if (offer_.stage == Offer::Stage::MustReport) {
    frame = {.type = FrameType::Pulled, .value = offer_.granted ? 1U : 0U};
    return;
  }
  frame = {.type = FrameType::Grant};
  if (!offer_.granted) return;
  const DAT_LMR_TRIPLET& receive = receives_.front().segments()[0];
  frame.address = receive.virtual_address;
  frame.key = receive.lmr_context;
  frame.length = request_.length;
  frame.value = offer_.split;
}

void Responder::sent_for_offer() {
  if (offer_.stage == Offer::Stage::MustReport || !offer_.granted) {
    offer_.stage = Offer::Stage::None;
  } else {
    offer_.stage = offer_.split != 0 ? Offer::Stage::Pulling : Offer::Stage::MustReport;
  }
}

uint32_t Responder::pull_part() {
  if (!may_land()) return 0;
  const uint32_t size = std::min(offer_.split - offer_.position, DirectCopy::kLargestStep);
  Slice local;
  local.assign(receives_.front().segments(), offer_.position, size);
  offer_.granted = direct_path_->copy({KeyTable::kLocalRead, target_, offer_.position, size, local.pieces()});
  offer_.position += size;
  if (offer_.position == offer_.split || !offer_.granted) offer_.stage = Offer::Stage::MustReport;
  return size;
}

}  // namespace dapl::soft
