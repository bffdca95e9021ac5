// The short way for dat_evd_dequeue: from the device's completion straight to the consumer's event, without
// passing through the EVD's list. It saves an MPI library's small message a quarter of its instructions.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

inline bool Endpoint::hand_over(const NextCompletion& completion, DAT_EVENT& event) noexcept {
  auto& endpoint = static_cast<Endpoint&>(*completion.owner);
  if (endpoint.connection_.state() != ConnectionState::Connected) return false;
  if (completion.kind == NextCompletion::Kind::Receive) {
    endpoint.receives_.retire_oldest().describe(event, DAT_DTO_SUCCESS, completion.length);
    endpoint.count(DCNT_EP_RECV, completion.length);
    return true;
  }
  const Operation& request = endpoint.requests_.oldest();
  if (!request.has_plain_event()) return false;
  endpoint.requests_.retire_oldest().describe(event, DAT_DTO_SUCCESS, request.length);
  return true;
}

template <class Queue>
[[gnu::noinline]] DAT_RETURN dequeue_through_list(Evd& evd, DAT_EVENT* event) noexcept {
  const DAT_RETURN status = evd.dequeue<Queue>(event);
  evd.allow_bypass();
  return status;
}

template <class Queue>
DAT_RETURN dequeue_directly(Evd& evd, DAT_EVENT* event) noexcept {
  auto* const queue = static_cast<Queue*>(evd.queue_to_bypass_list());
  if (queue != nullptr && event != nullptr) [[likely]] {
    const auto next = queue->peek();
    if (next.kind == NextCompletion::Kind::None) return evd.found_nothing();
    if (next.kind != NextCompletion::Kind::Other && Endpoint::hand_over(next, *event)) [[likely]] {
      queue->pop(next);
      return evd.found(*event);
    }
  }
  return dequeue_through_list<Queue>(evd, event);
}

}  // namespace dapl
