#include "dapl/endpoint/srq_share.h"

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/async_evd.h"

namespace dapl {

// A watermark is about a consumer that is not dequeuing, so someone else has to look.
void SrqShare::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) {
  const bool wanted = soft != DAT_WATERMARK_INFINITE || hard != DAT_WATERMARK_INFINITE;
  CompletionPoller& poller = endpoint_.configuration().receive_evd->poller();
  if (wanted != has_watermarks_)
    wanted ? poller.start_background_polling() : poller.stop_background_polling();
  has_watermarks_ = wanted;
  soft_watermark_ = soft;
  hard_watermark_ = hard;
  check_watermarks();
}

DAT_COUNT SrqShare::held() const { return static_cast<DAT_COUNT>(endpoint_.receives().unread()); }

void SrqShare::check_watermarks() noexcept {
  const auto above = [this](DAT_COUNT watermark) {
    return watermark != DAT_WATERMARK_INFINITE && held() > watermark;
  };
  Adapter& adapter = endpoint_.adapter();
  EndpointConnection& connection = endpoint_.connection();
  if (above(soft_watermark_)) {
    soft_watermark_ = DAT_WATERMARK_INFINITE;  // it fires once
    post_async(adapter, DAT_ASYNC_ERROR_EP_BROKEN, endpoint_.handle(), DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (above(hard_watermark_) && connection.state() == ConnectionState::Connected && connection.fail()) {
    log(Log::Error,
        "%s: connection with %s broken: it holds more than its hard watermark of %d shared receives",
        adapter.name(), connection.peer_name().data(), hard_watermark_);
  }
}

}  // namespace dapl
