#pragma once

#include <dat2/udat.h>

#include "dapl/base/intrusive_list.h"

namespace dapl {

class Endpoint;

// What one endpoint has taken from its shared receive queue: the receives that it has filled and the consumer
// has yet to see, and the two watermarks on their number. Guarded by the endpoint's lane.
class SrqShare final : public ListHook<SrqShare> {
 public:
  explicit SrqShare(Endpoint& endpoint) : endpoint_(endpoint) {}

  Endpoint& endpoint() const { return endpoint_; }
  DAT_COUNT held() const;
  DAT_COUNT hard_watermark() const { return hard_watermark_; }
  bool has_watermarks() const { return has_watermarks_; }
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard);
  void check_watermarks() noexcept;

 private:
  Endpoint& endpoint_;
  DAT_COUNT soft_watermark_ = DAT_WATERMARK_INFINITE;
  DAT_COUNT hard_watermark_ = DAT_WATERMARK_INFINITE;
  bool has_watermarks_ = false;
};

}  // namespace dapl
