#pragma once

#include "dapl/base/intrusive_list.h"
#include "dapl/event/operation.h"

namespace dapl {

class Endpoint;

// What one endpoint has taken from its shared receive queue: the receives that it has filled and the consumer
// has yet to see, and the two watermarks on their number. Guarded by the endpoint's lane.
class SrqShare final : public SharedReceiveHolder, public ListHook<SrqShare> {
 public:
  explicit SrqShare(Endpoint& endpoint) : endpoint_(endpoint) {}

  Endpoint& endpoint() const { return endpoint_; }
  DAT_COUNT held() const { return held_; }
  DAT_COUNT hard_watermark() const { return hard_watermark_; }
  bool has_watermarks() const { return observing_; }
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard);

  // The device has filled this receive.
  Operation& take(SharedReceive* receive) noexcept;
  void check_watermarks() noexcept;

 private:
  void receive_seen() noexcept override;

  Endpoint& endpoint_;
  DAT_COUNT held_ = 0;
  DAT_COUNT soft_watermark_ = DAT_WATERMARK_INFINITE;
  DAT_COUNT hard_watermark_ = DAT_WATERMARK_INFINITE;
  bool observing_ = false;
};

}  // namespace dapl
