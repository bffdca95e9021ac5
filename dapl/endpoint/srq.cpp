#include "dapl/endpoint/srq.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/async_evd.h"

namespace dapl {

static_assert(alignof(Operation) >= 8, "the seam promises three free bits in a SharedReceive");

Srq::Srq(Zone& zone, const DAT_SRQ_ATTR& attributes)
    : Object(zone.adapter(), kType, this),
      zone_(&zone),
      depth_(attributes.max_recv_dtos),
      capacity_(depth_),
      segments_(std::max(attributes.max_recv_iov, 1)),
      low_watermark_(attributes.low_watermark),
      watermark_armed_(low_watermark_ != DAT_SRQ_LW_DEFAULT) {
  pool_.reserve(depth_);
  queue_ = adapter().device().create_shared_queue(zone.domain(), depth_, segments_, lane(), *this);
  // A new queue is empty, so only an arrival reports this watermark.
  if (low_watermark_ != DAT_SRQ_LW_DEFAULT) queue_->set_limit(low_watermark_);
}

void Srq::create(Adapter& adapter, DAT_PZ_HANDLE zone_handle, DAT_SRQ_ATTR* attributes,
                 DAT_SRQ_HANDLE* handle) {
  const DAT_IA_ATTR& limits = adapter.limits();
  require(limits.max_srqs > 0, kNotSupported);
  auto& zone = adapter.get<Zone>(zone_handle);
  require_argument(attributes != nullptr, 3);
  require_argument(attributes->max_recv_dtos > 0 && attributes->max_recv_dtos <= limits.max_recv_per_srq, 3);
  require_argument(
      attributes->max_recv_iov >= 0 && attributes->max_recv_iov <= limits.max_iov_segments_per_dto, 3);
  require_argument(handle != nullptr, 4);
  // OFA dapl has no watermarks, so its programs may leave garbage in this one.
  DAT_SRQ_ATTR accepted = *attributes;
  if (accepted.low_watermark < 0 || accepted.low_watermark > accepted.max_recv_dtos)
    accepted.low_watermark = DAT_SRQ_LW_DEFAULT;
  *handle = (new Srq(zone, accepted))->handle();
  adapter.count(DCNT_IA_SRQ_CREATE);
}

// Brings the counts up to date with what the device has completed.
void Srq::collect() noexcept {
  const Evd* previous = nullptr;
  for (const SrqShare& share : shares_) {
    Evd* const evd = share.endpoint().configuration().receive_evd.get();
    if (std::exchange(previous, evd) != evd) evd->poller().collect();
  }
}

void Srq::query(DAT_SRQ_PARAM_MASK /*mask*/, DAT_SRQ_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  const DAT_IA_HANDLE adapter_handle = adapter().consumer_handle();
  const Guard guard(lane());
  collect();
  *parameters = {.ia_handle = adapter_handle,
                 .srq_state = failed_ ? DAT_SRQ_STATE_ERROR : DAT_SRQ_STATE_OPERATIONAL,
                 .pz_handle = zone_.handle(),
                 .max_recv_dtos = depth_,
                 .max_recv_iov = segments_,
                 .low_watermark = low_watermark_,
                 .available_dto_count = available_,
                 .outstanding_dto_count = outstanding()};
}

void Srq::resize(DAT_COUNT depth) {
  require_argument(depth > 0 && depth <= adapter().limits().max_recv_per_srq, 2);
  if (depth <= capacity_) {
    const Guard guard(lane());
    require(depth >= outstanding() && depth >= low_watermark_, failure(DAT_INVALID_STATE));
    depth_ = depth;
    return;
  }
  {
    const Guard guard(lane());
    pool_.reserve(depth);
  }
  queue_->resize(depth);
  const Guard guard(lane());
  depth_ = capacity_ = depth;
}

void Srq::set_lw(DAT_COUNT watermark) {
  require_argument(watermark >= 0 && watermark <= depth_, 2);
  // The device is armed before the count is read, so that no arrival falls between the two.
  const bool was_armed = watermark_armed_.exchange(watermark != 0);
  try {
    queue_->set_limit(watermark);
  } catch (...) {
    watermark_armed_ = was_armed;
    throw;
  }
  low_watermark_ = watermark;
  const Guard guard(lane());
  collect();
  if (available_ < watermark) limit_reached();
}

void Srq::free() {
  require_unused(DAT_INVALID_STATE_SRQ_IN_USE);
  {
    const Suspended no_posts(*this);
    queue_->destroy();
    retire();
  }
  adapter().count(DCNT_IA_SRQ_FREE);
  delete this;
}

// DAT gives shared queues no event number of their own; the reason tells these from an endpoint's.
void Srq::limit_reached() noexcept {
  if (!watermark_armed_.exchange(false)) return;
  post_async(adapter(), DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_SRQ_LOW_WATERMARK_EVENT);
}

void Srq::failed() noexcept {
  if (failed_.exchange(true)) return;
  log(Log::Error, "%s: a shared receive queue has failed; free it and its endpoints", adapter().name());
  post_async(adapter(), DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_SRQ_OTHER_ERROR);
}

}  // namespace dapl
