#pragma once

#include "soft/protocol/context.h"
#include "soft/protocol/fifo.h"
#include "soft/protocol/segments.h"

namespace dapl::soft {

// What every request has, and all that a plain send or write has.
struct PlainRequest {
  FrameType type;
  Segments segments;
  uint32_t length;
  uint32_t flags;  // DAT_COMPLETION_*
  uint32_t key;
  uint64_t address;
};

// The half of a queue pair that carries out its own consumer's requests, strictly in order. Its queue holds
// first the requests in flight, which have been wholly sent, and then the unsent ones.
class Requester {
 public:
  // As on a verbs device, sends and writes up to this size are copied at once and their keys not checked.
  static constexpr uint32_t kMaxInline = 64;

  Requester(Context& context, uint32_t depth, uint32_t segments);

  // Posting. The queue must not be full.
  bool full() const { return queue_.full(); }
  void add(const PlainRequest& request);
  void add(const Request& request);
  void add_bind(uint32_t key, Privileges rights);
  // See TransportOwner::key_removed().
  void finish_bind();

  // The fast path for a plain send or write of one segment: its frame goes without passing through the queue.
  bool may_send_now() const {
    return in_flight_ == queue_.size() && in_flight_ < window_ && rd_atomics_ == 0 && flow_ == Flow::Open;
  }
  bool may_read(const PlainRequest& request) const {
    return is_inline(request) ||
           context_.permits(request.segments[0], context_.accessor, KeyTable::kLocalRead);
  }
  // A fenced request may be about to send what an earlier read has yet to bring.
  static bool is_inline(const PlainRequest& request) {
    return request.length <= kMaxInline && !is_rd_atomic(request.type) &&
           (request.flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) == 0;
  }
  static Frame whole_frame(const PlainRequest& request) {
    return {.type = request.type,
            .size = request.length,
            .length = request.length,
            .key = request.key,
            .address = request.address};
  }
  void add_sent(const PlainRequest& request) {
    add(request);
    ++in_flight_;
  }
  // The same for an inline request, whose bytes the caller copies to the place that this returns.
  std::byte* add_sent_inline(const PlainRequest& request) {
    ++in_flight_;
    return static_cast<std::byte*>(push(request, true).trailer());
  }

  uint32_t acknowledged() const { return acknowledged_; }
  uint32_t size() const { return queue_.size(); }
  uint32_t in_flight() const { return in_flight_; }
  // Some request in flight ends with an acknowledgement, not a reply.
  bool awaits_ack() const { return in_flight_ != rd_atomics_; }
  // While refused, it waits for the peer's Resume and nothing else.
  bool has_unsent() const { return in_flight_ != queue_.size() && flow_ != Flow::Refused; }
  bool refused() const { return flow_ == Flow::Refused; }
  // Of payload sent and of replies landed, but for the fast path.
  uint64_t bytes_moved() const { return bytes_moved_; }

  // Output. Work that needs no frame waits until nothing is in flight, so that it overtakes nothing.
  enum class Next { Nothing, LocalStep, Frame };
  Next next() {
    if (rewind_due_) [[unlikely]]
      rewind();
    return has_unsent() ? classify(queue_[in_flight_]) : Next::Nothing;
  }
  void take_local_step();
  void compose(Frame& frame, uint32_t max_payload) const;
  bool payload(const Frame& frame, Slice& slice);
  void sent(const Frame& frame);

  // Input. Each returns false if the queue pair has failed.
  bool acknowledge(uint32_t count) { return count == acknowledged_ || retire_up_to(count); }
  // For a count that may have overtaken replies, which still complete first. True if anything completed.
  bool acknowledge_ahead(uint32_t count);
  bool take_response(const Frame& frame);  // RnrNak, Resume or Fault
  bool begin_reply(const Frame& frame);
  // Lands up to `most` of what has come of the frame's payload, and takes that from `left`.
  bool land_reply(FrameChannel& channel, uint32_t& left, uint32_t most);

 private:
  enum class Method : uint8_t { Frames, Bind, BindUnderWay };
  // Refused lasts from RnrNak to Resume, and Resending from then until the next frame has gone.
  enum class Flow : uint8_t { Open, Refused, Resending };

  struct Work : WithTrailer<Work> {
    FrameType type;
    Method method;
    bool is_inline;
    uint8_t flags;  // DAT_COMPLETION_*
    uint32_t length;
    uint32_t key;
    uint64_t address;
    Operands operands;  // or, first, the immediate or the rights of a binding

    bool fenced() const { return (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0; }
    uint32_t payload_length() const {
      return type == FrameType::Read ? 0 : is_atomic(type) ? sizeof operands : length;
    }
  };

  Work& push(const PlainRequest& request, bool copied);
  Next classify(Work& work);
  bool may_follow_rd_atomics(const Work& work) const;
  bool accessible(Work& work) const;
  void rewind();
  bool retire_up_to(uint32_t count);
  void complete();
  bool fail_oldest(Status status);

  Context& context_;
  Fifo<Work> queue_;

  uint32_t in_flight_ = 0;
  uint32_t rd_atomics_ = 0;  // among those
  uint32_t offset_ = 0;      // how far the request after them has come
  uint32_t acknowledged_ = kFirstCount;
  uint64_t reply_bytes_ = 0;  // that the reads and atomics in flight have asked for
  uint64_t bytes_moved_ = 0;

  // After a refusal only as much is sent as the peer welcomes, and then a little more with each success.
  uint64_t window_ = UINT32_MAX;
  Flow flow_ = Flow::Open;
  bool rewind_due_ = false;  // a refusal takes effect once the frame that is half written has gone

  bool replying_ = false;
  Placement reply_;
};

inline Requester::Work& Requester::push(const PlainRequest& request, bool copied) {
  Work& work = queue_.push();
  work.type = request.type;
  work.method = Method::Frames;
  work.flags = request.flags;
  work.is_inline = copied;
  work.length = request.length;
  work.key = request.key;
  work.address = request.address;
  return work;
}

inline void Requester::add(const PlainRequest& request) {
  Work& work = push(request, is_inline(request));
  if (work.is_inline) {
    auto* to = static_cast<std::byte*>(work.trailer());
    for (const DAT_LMR_TRIPLET& segment : request.segments) {
      copy_bytes(to, start_of(segment), segment.segment_length);
      to += segment.segment_length;
    }
  } else {
    work.set_segments(request.segments);
  }
}

}  // namespace dapl::soft
