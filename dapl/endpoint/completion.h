// The device's reports of the completions that carry nearly all traffic. A provider that includes this and
// calls them through Endpoint::of() has them compiled into its poll loop.
#pragma once

#include <type_traits>

#include "dapl/endpoint/endpoint.h"

namespace dapl {

template <class Deliver>
[[gnu::always_inline]] inline void Endpoint::succeed(Operation& operation, uint32_t length, Evd& evd,
                                                     [[maybe_unused]] Deliver deliver) noexcept {
  if constexpr (std::is_same_v<Deliver, ToList>) {
    operation.status = DAT_DTO_SUCCESS;
    operation.length = length;
    evd.push(operation);
  } else {
    deliver(operation, length);
  }
}

template <class Deliver>
[[gnu::always_inline]] inline void Endpoint::requests_succeeded(uint32_t suppressed,
                                                                Deliver deliver) noexcept {
  if (state() != ConnectionState::Connected) [[unlikely]] {
    for (uint32_t i = 0; i <= suppressed; ++i) request_done_slow(DAT_DTO_SUCCESS);
    return;
  }
  for (; suppressed != 0; --suppressed) {
    assert(requests_.oldest().suppressed());
    requests_.release(requests_.pop_oldest());
  }
  Operation& request = requests_.pop_oldest();
  request.suppressed() ? requests_.release(request)
                       : succeed(request, request.length, *request_evd_, deliver);
}

inline void Endpoint::request_done(Status status) noexcept {
  status == DAT_DTO_SUCCESS ? requests_succeeded(0, ToList{}) : request_done_slow(status);
}

inline bool Endpoint::is_plain(const Arrival& arrival) const {
  return arrival.status == DAT_DTO_SUCCESS && arrival.kind == Arrival::Kind::Send &&
         state() == ConnectionState::Connected;
}

template <class Deliver>
[[gnu::always_inline]] inline void Endpoint::complete_plain_receive(Operation& receive, uint32_t length,
                                                                    Deliver deliver) noexcept {
  count(DCNT_EP_RECV, length);
  succeed(receive, length, *receive_evd_, deliver);
}

template <class Deliver>
[[gnu::always_inline]] inline void Endpoint::receive_done(const Arrival& arrival, Deliver deliver) noexcept {
  if (is_plain(arrival)) [[likely]] {
    complete_plain_receive(receives_.pop_oldest(), arrival.length, deliver);
  } else if (state() != ConnectionState::Disconnected) {
    complete_receive(receives_.pop_oldest(), arrival);
  }
}

inline void Endpoint::receive_done(const Arrival& arrival) noexcept { receive_done(arrival, ToList{}); }

template <class Deliver>
[[gnu::always_inline]] inline void Endpoint::shared_receive_done(SharedReceive* receive,
                                                                 const Arrival& arrival,
                                                                 Deliver deliver) noexcept {
  Operation& operation = configuration_.srq->take(receive);
  operation.endpoint = handle();
  operation.queue = &receives_;
  if (is_plain(arrival) && !srq_share_->has_watermarks()) [[likely]] {
    return complete_plain_receive(operation, arrival.length, deliver);
  }
  complete_receive(operation, arrival);
  srq_share_->check_watermarks();
}

inline void Endpoint::shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept {
  shared_receive_done(receive, arrival, ToList{});
}

}  // namespace dapl
