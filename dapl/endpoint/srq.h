#pragma once

#include <memory>

#include "dapl/endpoint/srq_share.h"
#include "dapl/event/operation.h"
#include "dapl/memory/zone.h"

namespace dapl {

// A shared receive queue (SRQ). It is in one lane with all its endpoints, which guards its records and
// counts.
class Srq final : public Object, public CacheAligned, private SharedQueueEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_SRQ;

  static void create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_SRQ_ATTR* attributes, DAT_SRQ_HANDLE* handle);
  // `Queue` is the type of the device's queue: see api/transfer_calls.h.
  template <class Queue>
  DAT_RETURN post_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie) noexcept;
  void query(DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* parameters);
  void resize(DAT_COUNT depth);
  void set_lw(DAT_COUNT watermark);
  void free();
  ~Srq() override { retire(); }

  Zone& zone() const { return *zone_; }
  SharedQueue& queue() const { return *queue_; }
  OperationPool& pool() { return pool_; }
  uint32_t available() const { return available_; }
  void add_share(SrqShare& share) noexcept { shares_.push_back(share); }

  // An endpoint has filled this receive.
  Operation& take(SharedReceive* receive) noexcept {
    --available_;
    return *reinterpret_cast<Operation*>(receive);
  }

 private:
  Srq(Zone& zone, const DAT_SRQ_ATTR& attributes);
  // Posted, and not yet seen by the consumer.
  DAT_COUNT outstanding() const { return static_cast<DAT_COUNT>(pool_.in_use()); }
  void collect() noexcept;
  void limit_reached() noexcept override;
  void failed() noexcept override;

  Use<Zone> zone_;
  std::unique_ptr<SharedQueue> queue_;
  DAT_COUNT depth_;
  DAT_COUNT available_ = 0;
  DAT_COUNT capacity_;  // of the records and the device's queue, which never shrink
  const DAT_COUNT segments_;
  DAT_COUNT low_watermark_ = DAT_SRQ_LW_DEFAULT;
  std::atomic<bool> watermark_armed_;  // it fires once
  OperationPool pool_;
  List<SrqShare, SrqShare> shares_;
  std::atomic<bool> failed_ = false;
};

template <class Queue>
DAT_RETURN Srq::post_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, segments_, length)) return refusal;
  if (outstanding() >= depth_ || !pool_.make_spare()) return kNoRoom;
  Operation& receive = pool_.take();
  receive.kind = DAT_DTO_RECEIVE;
  receive.borrowed = true;
  receive.cookie.as_64 = cookie.as_64;
  ++available_;
  const DAT_RETURN status = static_cast<Queue&>(*queue_).post(Segments(segments, count),
                                                              reinterpret_cast<SharedReceive*>(&receive));
  if (status != DAT_SUCCESS) [[unlikely]] {
    --available_;
    pool_.give_back(receive);
  }
  return status;
}

}  // namespace dapl
