// dat_evd_dequeue, inline so that it is one function from the dispatch table to the device.
#pragma once

#include "dapl/endpoint/endpoint.h"
#include "dapl/event/evd.h"

namespace dapl {

inline Work* Endpoint::claim(const Handover& done) noexcept {
  auto& self = static_cast<Endpoint&>(*done.owner);
  if (done.kind == Handover::Kind::Receive) {
    if (self.streaming_) [[likely]] {
      return &self.record_receive(self.receives_.pop_oldest(), done.received);
    }
    self.receive_done({.length = done.received});
    return nullptr;
  }
  const Work& oldest = self.requests_.oldest();
  if (self.streaming_ && !oldest.suppressed && oldest.operation < DAT_DTO_RECEIVE) [[likely]] {
    Work& work = self.requests_.pop_oldest();
    work.status = DAT_DTO_SUCCESS;
    return &work;
  }
  self.request_done(DAT_DTO_SUCCESS);
  return nullptr;
}

// The list is empty. False if what the device had, if anything, has gone onto it.
inline bool Evd::take_from_device(DAT_EVENT& event) noexcept {
  const Handover done = queue_->poll_for_one();
  if (done.owner == nullptr) {
    if (done.kind == Handover::Kind::NoneButMore && entries_.empty()) [[unlikely]] {
      gather(1);
    }
    return false;
  }
  Work* const work = Endpoint::claim(done);
  if (work == nullptr) return false;
  work->describe_transfer(event);
  work->release();
  event.evd_handle = handle();
  return true;
}

inline DAT_RETURN Evd::dequeue(DAT_EVENT* event) noexcept {
  if (event == nullptr) [[unlikely]] {
    return invalid_argument(2);
  }
  if (waiter_ != nullptr) [[unlikely]] {
    return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
  }
  ++counters_[DCNT_EVD_DEQUEUE];
  if (!entries_.empty() || !queue_ || !take_from_device(*event)) {
    if (entries_.empty()) {
      ++counters_[DCNT_EVD_DEQUEUE_NOT_FOUND];
      return empty_status_;
    }
    take(*event);
  }
  ++counters_[DCNT_EVD_DEQUEUE_FOUND];
  return DAT_SUCCESS;
}

}  // namespace dapl
