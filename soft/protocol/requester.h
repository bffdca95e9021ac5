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

  void use(DirectPath* path) { direct_path_ = path; }

  // Posting. The queue must not be full.
  bool full() const { return queue_.full(); }
  void add_send(Segments segments, uint32_t length, uint32_t flags);
  void add(const Request& request);
  void add_bind(uint32_t key, Privileges rights);

  // Output. Work that needs no frame waits until nothing is in flight, so that it overtakes nothing.
  enum class Next { Nothing, LocalStep, Frame };
  Next next() {
    if (rewinding_) [[unlikely]]
      rewind();
    return in_flight_ == queue_.size() || paused_ ? Next::Nothing : classify(queue_[in_flight_]);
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
  enum class Route : uint8_t { Frames, Direct, Bind };

  struct Work : WithTrailer<Work> {
    FrameType type;
    Route route;
    bool is_inline;
    uint8_t flags;  // DAT_COMPLETION_*
    uint32_t length;
    uint32_t key;
    uint64_t address;
    Operands operands;  // or, first, the immediate or the rights of a binding

    uint32_t payload_length() const {
      return type == FrameType::Read ? 0 : is_atomic(type) ? sizeof operands : length;
    }
  };

  Work& push(FrameType type, Segments segments, uint32_t length, uint32_t flags);
  Next classify(Work& work);
  bool accessible(Work& work) const;
  void slice_local(Work& work, uint32_t size, Slice& slice) const;
  uint32_t copy_directly(Work& work);
  void rewind();
  bool retire_up_to(uint32_t count);
  void complete();
  bool fail_oldest(Status status);

  Context& context_;
  WorkQueue<Work> queue_;
  DirectPath* direct_path_ = nullptr;

  uint32_t in_flight_ = 0;  // the oldest requests, wholly sent
  uint32_t fetches_ = 0;    // the newest of those
  uint32_t offset_ = 0;     // how far the request after them has come
  uint32_t acknowledged_ = 0;

  // After a refusal only as much is sent as there are receives for, and then a little more with each success.
  uint64_t window_ = UINT32_MAX;
  bool paused_ = false;
  bool rewinding_ = false;  // waits for the end of a frame that is half written
  bool resending_ = false;

  bool replying_ = false;
  Landing reply_;
};

}  // namespace dapl::soft
