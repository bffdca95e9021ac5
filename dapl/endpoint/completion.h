// The device's reports of the completions that carry nearly all traffic. A provider that includes this and
// calls them through Endpoint::of() has them compiled into its poll loop.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

inline void Endpoint::requests_succeeded(uint32_t suppressed) noexcept {
  if (state() != ConnectionState::Connected) [[unlikely]] {
    for (uint32_t i = 0; i <= suppressed; ++i) request_done_slow(DAT_DTO_SUCCESS);
    return;
  }
  if (suppressed != 0) requests_.release_oldest(suppressed);
  Operation& request = requests_.pop_oldest();
  request.suppressed() ? requests_.release(request) : request_evd_->push(request);
}

inline void Endpoint::request_done(Status status) noexcept {
  status == DAT_DTO_SUCCESS ? requests_succeeded(0) : request_done_slow(status);
}

inline void Endpoint::finish_receive(Operation& receive, const Arrival& arrival) noexcept {
  if (arrival.status != DAT_DTO_SUCCESS || arrival.kind != Arrival::Kind::Send ||
      state() != ConnectionState::Connected) [[unlikely]] {
    return complete_receive(receive, arrival);
  }
  count(DCNT_EP_RECV, arrival.length);
  receive.status = DAT_DTO_SUCCESS;
  receive.length = arrival.length;
  receive_evd_->push(receive);
}

inline void Endpoint::receive_done(const Arrival& arrival) noexcept {
  if (state() != ConnectionState::Disconnected) finish_receive(receives_.pop_oldest(), arrival);
}

inline void Endpoint::shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept {
  Operation& operation = configuration_.srq->take(receive);
  operation.endpoint = handle();
  operation.queue = &receives_;
  finish_receive(operation, arrival);
  if (srq_share_->has_watermarks()) srq_share_->check_watermarks();
}

inline bool Endpoint::hand_out_request(DAT_EVENT& event) noexcept {
  if (state() != ConnectionState::Connected) [[unlikely]] {
    return false;
  }
  const Operation& request = requests_.oldest();
  if (request.suppressed() || !request.is_basic()) [[unlikely]] {
    return false;
  }
  describe_transfer(event, request_evd_->handle(), request.endpoint, request.cookie, DAT_DTO_SUCCESS,
                    request.length, request.kind);
  requests_.release_oldest(1);
  return true;
}

inline void Endpoint::describe_receive(const Operation& receive, uint32_t length, DAT_EVENT& event) noexcept {
  describe_transfer(event, receive_evd_->handle(), handle(), receive.cookie, DAT_DTO_SUCCESS, length,
                    DAT_DTO_RECEIVE);
  count(DCNT_EP_RECV, length);
}

inline bool Endpoint::hand_out_receive(uint32_t length, DAT_EVENT& event) noexcept {
  if (state() != ConnectionState::Connected) [[unlikely]] {
    return false;
  }
  describe_receive(receives_.oldest(), length, event);
  receives_.release_oldest(1);
  return true;
}

// An endpoint with watermarks has its EVD polled in the background, so no dequeue comes this way.
inline bool Endpoint::hand_out_shared_receive(SharedReceive* receive, uint32_t length,
                                              DAT_EVENT& event) noexcept {
  assert(!srq_share_->has_watermarks());
  if (state() != ConnectionState::Connected) [[unlikely]] {
    return false;
  }
  Srq& srq = *configuration_.srq;
  Operation& operation = srq.take(receive);
  describe_receive(operation, length, event);
  srq.pool().give_back(operation);
  return true;
}

}  // namespace dapl
