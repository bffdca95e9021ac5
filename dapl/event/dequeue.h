// dat_evd_dequeue, inline so that it is one function from the dispatch table to the device.
#pragma once

#include "dapl/endpoint/endpoint.h"
#include "dapl/event/evd.h"

namespace dapl {

// Makes the event of a completion that needs nothing else, without its record ever leaving the circle.
class Endpoint::Taker {
 public:
  explicit Taker(DAT_EVENT& event) : event_(event) {}

  bool request_done(QueuePairEvents& owner) const noexcept {
    auto& endpoint = static_cast<Endpoint&>(owner);
    const Work& work = endpoint.requests_.oldest();
    if (!endpoint.streaming_ || work.suppressed() || work.operation >= DAT_DTO_RECEIVE) [[unlikely]] {
      return false;
    }
    endpoint.requests_.retire_oldest();
    work.describe_transfer(event_, DAT_DTO_SUCCESS, work.operation, work.length);
    return true;
  }

  bool receive_done(QueuePairEvents& owner, uint32_t length) const noexcept {
    auto& endpoint = static_cast<Endpoint&>(owner);
    if (!endpoint.streaming_) [[unlikely]] {
      return false;
    }
    const Work& work = endpoint.receives_.oldest();
    endpoint.receives_.retire_oldest();
    work.describe_transfer(event_, DAT_DTO_SUCCESS, DAT_DTO_RECEIVE, length);
    endpoint.count_arrival(DCNT_EP_RECV, length);
    return true;
  }

 private:
  DAT_EVENT& event_;
};

// The list is empty. False if what the device had, if anything, has gone onto it.
template <class Queue>
bool Evd::take_from_device(DAT_EVENT& event) noexcept {
  const Polled result = static_cast<Queue&>(*unclaimed_queue_).poll_one(Endpoint::Taker(event));
  if (result == Polled::HandedOver) [[likely]] {
    event.evd_handle = handle();
    return true;
  }
  if (result == Polled::MayBeMore && !has_entries()) [[unlikely]] {
    gather(1);
  }
  return false;
}

template <class Queue>
DAT_RETURN Evd::dequeue(DAT_EVENT* event) noexcept {
  if (event == nullptr) [[unlikely]] {
    return invalid_argument(2);
  }
  if (has_entries() || unclaimed_queue_ == nullptr || !take_from_device<Queue>(*event)) {
    if (waiter_ != nullptr) [[unlikely]] {
      return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
    }
    if (!has_entries()) {
      ++empty_dequeues_;
      return empty_status_;
    }
    take(*event);
  }
  ++full_dequeues_;
  return DAT_SUCCESS;
}

}  // namespace dapl
