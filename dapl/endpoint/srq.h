#pragma once

#include <memory>

#include "dapl/endpoint/work.h"
#include "dapl/memory/zone.h"

namespace dapl {

// A shared receive queue (SRQ).
class Srq final : public Object, private SharedQueueEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_SRQ;

  static void create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_SRQ_ATTR* attributes, DAT_SRQ_HANDLE* handle);
  DAT_RETURN post_receive(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie) noexcept;
  void query(DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* parameters);
  void resize(DAT_COUNT depth);
  void set_low_watermark(DAT_COUNT watermark);
  void free();

  Zone& zone() const { return *zone_; }
  SharedQueue& queue() const { return *queue_; }
  WorkQueue& records() { return records_; }

  // An endpoint has filled this receive.
  Work& take(SharedReceive* receive) noexcept {
    --available_;
    return *reinterpret_cast<Work*>(receive);
  }
  // The consumer has seen its completion.
  void retire_one() noexcept { --outstanding_; }

 private:
  Srq(Zone& zone, const DAT_SRQ_ATTR& attributes);
  void limit_reached() noexcept override;
  void failed() noexcept override;

  Use<Zone> zone_;
  WorkQueue records_{DAT_HANDLE_NULL};  // receives complete in any order, so none stays posted in it
  std::unique_ptr<SharedQueue> queue_;
  DAT_COUNT depth_;
  DAT_COUNT capacity_;  // of the records and the device's queue, which never shrink
  const DAT_COUNT segments_;
  DAT_COUNT low_watermark_ = DAT_SRQ_LW_DEFAULT;
  DAT_COUNT available_ = 0;
  DAT_COUNT outstanding_ = 0;
  bool failed_ = false;
};

}  // namespace dapl
