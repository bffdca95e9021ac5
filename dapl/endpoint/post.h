// The short way for the posts that carry nearly all traffic: it takes a third fewer instructions than the
// general one in post.cpp. `Pair` is the type of the queue pair: see api/transfer_calls.h.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

inline void Endpoint::count_post(uint8_t kind, uint32_t length, int64_t change) noexcept {
  switch (kind) {
    case DAT_DTO_RECEIVE: return count(DCNT_EP_POST_RECV, length, change);
    case DAT_DTO_SEND: return count(DCNT_EP_POST_SEND, length, change);
    case DAT_DTO_RDMA_WRITE: return count(DCNT_EP_POST_WRITE, length, change);
    case DAT_DTO_RDMA_READ: return count(DCNT_EP_POST_READ, length, change);
    case DAT_IB_DTO_RDMA_WRITE_IMMED: return count(DCNT_EP_POST_WRITE_IMM, length, change);
    case DAT_IB_DTO_SEND_UD: return count(DCNT_EP_POST_SEND_UD, length, change);
    case DAT_IB_DTO_CMP_SWAP: counters_[DCNT_EP_POST_CMP_SWAP] += change; return;
    case DAT_IB_DTO_FETCH_ADD: counters_[DCNT_EP_POST_FETCH_ADD] += change; return;
    default: return;
  }
}

inline void Endpoint::record_request(const Posting& posting) noexcept {
  assert(lane().held());
  Operation& request = requests_.append();
  request.status = DAT_DTO_SUCCESS;
  request.kind = posting.kind;
  request.flags = static_cast<uint8_t>(posting.flags);
  request.cookie.as_64 = posting.cookie.as_64;
  request.length = static_cast<uint32_t>(posting.length);
  if (posting.kind == DAT_DTO_BIND_MW) {
    request.rmr = posting.rmr;
    request.value = posting.bind_number;
  }
  count_post(posting.kind, request.length, +1);
}

inline void Endpoint::record_receive(DAT_CONTEXT cookie, uint32_t length) noexcept {
  assert(lane().held());
  Operation& receive = receives_.append();
  receive.kind = DAT_DTO_RECEIVE;
  receive.cookie.as_64 = cookie.as_64;
  receive.length = length;
  count_post(DAT_DTO_RECEIVE, length, +1);
}

// An operation is recorded before the device gets it, because the device may complete it at once.
inline DAT_RETURN Endpoint::withdraw_if_refused(OperationQueue& queue, DAT_RETURN result) noexcept {
  return result == DAT_SUCCESS ? result : withdraw(queue, result);
}

// One segment that is not empty, no flag that concerns the device, and an endpoint that is ready for it.
inline bool Endpoint::is_plain_request(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, uint32_t flags,
                                       uint32_t longest) const {
  constexpr uint32_t kPlainFlags =
      DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG;
  return state() == ConnectionState::Connected && is_one_segment(count, segments) &&
         (flags & ~kPlainFlags) == 0 && segments->segment_length <= longest && requests_.has_room();
}

// Null, or stale, while the endpoint has no zone. It then has no room for a post either.
template <class Pair>
Pair* fetch_queue_pair(const Shortcuts& shortcuts) {
  __builtin_prefetch(shortcuts.driver);
  return static_cast<Pair*>(static_cast<QueuePair*>(shortcuts.device));
}

template <class Pair>
DAT_RETURN Endpoint::post_recv(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept {
  Pair* const pair = fetch_queue_pair<Pair>(shortcuts);
  if (is_ending(state()) || !is_one_segment(count, segments) || !receives_.has_room()) [[unlikely]] {
    return post_any_recv(count, segments, cookie, flags);
  }
  record_receive(cookie, segments->segment_length);
  return withdraw_if_refused(receives_, pair->receive(Segments(segments, 1)));
}

template <class Pair>
DAT_RETURN Endpoint::post_send(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept {
  Pair* const pair = fetch_queue_pair<Pair>(shortcuts);
  if (!is_plain_request(count, segments, flags, longest_send_)) [[unlikely]] {
    return post_any_send(count, segments, cookie, flags);
  }
  const uint32_t length = segments->segment_length;
  record_request({DAT_DTO_SEND, cookie, length, flags});
  return withdraw_if_refused(requests_,
                             pair->send(Segments(segments, 1), length, flags & DAT_COMPLETION_SUPPRESS_FLAG));
}

template <class Pair>
DAT_RETURN Endpoint::post_rdma_write(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                     DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                     DAT_COMPLETION_FLAGS flags) noexcept {
  Pair* const pair = fetch_queue_pair<Pair>(shortcuts);
  if (!is_plain_request(count, segments, flags, longest_rdma_) || remote == nullptr) [[unlikely]] {
    return post_any_rdma_write(count, segments, cookie, remote, flags);
  }
  const uint32_t length = segments->segment_length;
  record_request({DAT_DTO_RDMA_WRITE, cookie, length, flags});
  return withdraw_if_refused(requests_, pair->post({.opcode = Request::Opcode::Write,
                                                    .flags = uint32_t{flags} & DAT_COMPLETION_SUPPRESS_FLAG,
                                                    .segments = Segments(segments, 1),
                                                    .length = length,
                                                    .remote_key = remote->rmr_context,
                                                    .remote_address = remote->virtual_address}));
}

}  // namespace dapl
