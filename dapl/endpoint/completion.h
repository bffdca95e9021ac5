// The device's reports of the completions that carry nearly all traffic. A provider that includes this and
// calls them through Endpoint::of() has them compiled into its poll loop.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

inline void Endpoint::complete_request(Status status) noexcept {
  Operation& request = requests_.pop_oldest();
  request.status = status;
  if (status != DAT_DTO_SUCCESS) note_failure(request);
  if (status == DAT_DTO_SUCCESS && request.suppressed()) {
    requests_.release(request);
  } else {
    request_evd_->push(request);
  }
}

inline void Endpoint::request_done(Status status) noexcept {
  if (status != DAT_DTO_SUCCESS || state() != ConnectionState::Connected) [[unlikely]] {
    return request_done_slow(status);
  }
  complete_request(DAT_DTO_SUCCESS);
}

inline bool Endpoint::is_plain(const Arrival& arrival) const {
  return arrival.status == DAT_DTO_SUCCESS && arrival.kind == Arrival::Kind::Send &&
         state() == ConnectionState::Connected;
}

inline void Endpoint::complete_plain_receive(Operation& receive, uint32_t length) noexcept {
  receive.status = DAT_DTO_SUCCESS;
  receive.length = length;
  count(DCNT_EP_RECV, length);
  receive_evd_->push(receive);
}

inline void Endpoint::receive_done(const Arrival& arrival) noexcept {
  if (is_plain(arrival)) [[likely]] {
    complete_plain_receive(receives_.pop_oldest(), arrival.length);
  } else if (state() != ConnectionState::Disconnected) {
    complete_receive(receives_.pop_oldest(), arrival);
  }
}

inline void Endpoint::shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept {
  Operation& operation = configuration_.srq->take(receive);
  operation.endpoint = handle();
  receives_.adopt(operation);
  is_plain(arrival) ? complete_plain_receive(operation, arrival.length)
                    : complete_receive(operation, arrival);
  if (srq_share_->has_watermarks()) [[unlikely]] {
    srq_share_->check_watermarks();
  }
}

}  // namespace dapl
