#pragma once

#include <memory>

#include "dapl/endpoint/srq_share.h"
#include "dapl/memory/zone.h"

namespace dapl {

// A shared receive queue (SRQ). It is in one lane with all its endpoints, which guards its records and
// counts.
class Srq final : public Object, public CacheAligned, private SharedQueueEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_SRQ;

  static void create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_SRQ_ATTR* attributes, DAT_SRQ_HANDLE* handle);
  DAT_RETURN post_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie) noexcept;
  void query(DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* parameters);
  void resize(DAT_COUNT depth);
  void set_lw(DAT_COUNT watermark);
  void free();
  ~Srq() override { retire(); }

  Zone& zone() const { return *zone_; }
  SharedQueue& queue() const { return *queue_; }
  OperationQueue& records() { return records_; }
  uint32_t available() const { return available_; }
  void add_share(SrqShare& share) noexcept { shares_.push_back(share); }

  // An endpoint has filled this receive.
  Operation& take(SharedReceive* receive) noexcept {
    --available_;
    return *reinterpret_cast<Operation*>(receive);
  }
  // The consumer has seen its completion.
  void retire_one() noexcept { --outstanding_; }

 private:
  Srq(Zone& zone, const DAT_SRQ_ATTR& attributes);
  void collect() noexcept;
  void limit_reached() noexcept override;
  void failed() noexcept override;

  Use<Zone> zone_;
  OperationQueue records_{DAT_HANDLE_NULL};  // receives complete in any order, so none stays posted in it
  std::unique_ptr<SharedQueue> queue_;
  DAT_COUNT depth_;
  DAT_COUNT capacity_;  // of the records and the device's queue, which never shrink
  const DAT_COUNT segments_;
  DAT_COUNT low_watermark_ = DAT_SRQ_LW_DEFAULT;
  std::atomic<bool> watermark_armed_;  // it fires once
  DAT_COUNT available_ = 0;
  DAT_COUNT outstanding_ = 0;
  List<SrqShare, SrqShare> shares_;
  std::atomic<bool> failed_ = false;
};

}  // namespace dapl
