// The half of a queue pair that carries out its own consumer's requests, strictly in order.
#pragma once

#include "soft/protocol/context.h"
#include "soft/protocol/segments.h"
#include "soft/protocol/work_queue.h"

namespace dapl::soft {

class Requester {
 public:
  // As on a verbs device, sends and writes up to this size are copied at once and their keys not checked.
  static constexpr uint32_t kMaxInline = 64;

  Requester(Context& context, uint32_t depth, uint32_t segments);

  void use(DirectPath* path, uint32_t smallest_offer) {
    direct_path_ = path;
    smallest_offer_ = path != nullptr ? std::max(smallest_offer, kMaxInline + 1) : UINT32_MAX;
  }

  // Posting. The queue must not be full.
  bool full() const { return queue_.full(); }
  void add_send(Segments segments, uint32_t length, uint32_t flags) {
    Work& work = push(FrameType::Send, segments, length, flags);
    if (length >= smallest_offer_) work.route = Route::Offer;
  }
  void add(const Request& request);
  void add_bind(uint32_t key, Privileges rights);

  // The short way for an inline send that has just been added: if nothing is ahead of it, composes its frame.
  bool compose_at_once(Frame& frame, iovec& payload) const {
    if (in_flight_ + 1 != queue_.size() || in_flight_ >= window_ || fetches_ != 0 || paused_ || resending_)
      return false;
    Work& work = queue_[in_flight_];
    frame = {
        .type = FrameType::Send, .flags = work.frame_flags(), .size = work.length, .length = work.length};
    payload = {work.trailer(), work.length};
    return true;
  }
  void sent_at_once() { ++in_flight_; }

  // Output. Work that needs no frame waits until nothing is in flight, so that it overtakes nothing.
  bool has_unsent() const { return in_flight_ != queue_.size(); }
  enum class Next { Nothing, LocalStep, Frame };
  Next next() {
    if (rewinding_) [[unlikely]]
      rewind();
    return !has_unsent() || paused_ ? Next::Nothing : classify(queue_[in_flight_]);
  }
  // Returns the bytes it moved.
  uint32_t take_local_step();
  void compose(Frame& frame, uint32_t max_payload) const;
  bool payload(const Frame& frame, Slice& slice);
  void sent(const Frame& frame);

  // Input. Each returns false if the queue pair has failed.
  bool acknowledge(uint32_t count) { return count == acknowledged_ || retire_up_to(count); }
  bool notice(const Frame& frame);
  bool begin_reply(const Frame& frame);
  // Lands what has come of the frame's payload, and takes that from `left`.
  bool land_reply(Channel& channel, uint32_t& left);

 private:
  enum class Route : uint8_t { Frames, Direct, Offer, Bind };

  struct Work : WithTrailer<Work> {
    FrameType type;
    Route route;
    bool is_inline;
    uint8_t flags;  // DAT_COMPLETION_*
    uint32_t length;
    uint32_t key;
    uint64_t address;
    Operands operands;  // or, first, the immediate or the rights of a binding

    uint8_t frame_flags() const {
      return (flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0 ? Frame::kSolicited : 0;
    }
    uint32_t payload_length() const {
      return type == FrameType::Read ? 0 : is_atomic(type) ? sizeof operands : length;
    }
  };

  // The send after those in flight, while both ends copy it.
  struct Offer {
    enum class Stage : uint8_t { None, Made, Pushing, Pushed, Over };
    Stage stage = Stage::None;
    DAT_LMR_TRIPLET target{};
    bool intact = false;  // no copy has failed
    bool pulled = false;
  };

  Work& push(FrameType type, Segments segments, uint32_t length, uint32_t flags);
  Next classify(Work& work);
  bool accessible(Work& work) const;
  void slice_local(Work& work, uint32_t size, Slice& slice) const;
  uint32_t copy_directly(Work& work);
  void compose_offer(Work& work, Frame& frame) const;
  bool take_grant(const Frame& frame);
  bool take_pulled(const Frame& frame);
  uint32_t push_part(Work& work);
  void settle_offer();
  void rewind();
  bool retire_up_to(uint32_t count);
  void complete();
  bool fail_oldest(Status status);

  Context& context_;
  WorkQueue<Work> queue_;
  DirectPath* direct_path_ = nullptr;
  uint32_t smallest_offer_ = UINT32_MAX;
  Offer offer_;

  uint32_t in_flight_ = 0;  // the oldest requests, wholly sent
  uint32_t fetches_ = 0;    // the newest of those
  uint32_t offset_ = 0;     // how far the request after them has come
  uint32_t acknowledged_ = 0;

  // After a refusal only as much is sent as there are receives for, and then a little more with each success.
  uint64_t window_ = UINT32_MAX;
  bool paused_ = false;
  bool rewinding_ = false;  // waits for the end of a frame that is half written
  bool resending_ = false;  // from the refusal until the next frame

  bool replying_ = false;
  Landing reply_;
};

inline Requester::Work& Requester::push(FrameType type, Segments segments, uint32_t length, uint32_t flags) {
  Work& work = queue_.push();
  work.type = type;
  work.route = Route::Frames;
  work.is_inline = length <= kMaxInline && !is_fetch(type);
  work.flags = flags;
  work.length = length;
  work.key = 0;
  work.address = 0;
  work.operands = {};
  if (work.is_inline) {
    auto* to = static_cast<std::byte*>(work.trailer());
    for (const DAT_LMR_TRIPLET& segment : segments) {
      copy_bytes(to, start_of(segment), segment.segment_length);
      to += segment.segment_length;
    }
  } else {
    work.set_segments(segments);
  }
  return work;
}

}  // namespace dapl::soft
