// The posts that carry nearly all traffic, inline so that each is one function from the dispatch table on.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

// Takes a record, and has `post` hand the request to the device, which may complete it at once.
template <class Post>
[[gnu::always_inline]] inline DAT_RETURN Endpoint::submit(const Posting& posting, Post post,
                                                          DAT_RMR_HANDLE rmr) noexcept {
  const bool datagram = posting.operation == DAT_IB_DTO_SEND_UD;
  const bool open = datagram ? spec_.datagram && state_ == DAT_EP_STATE_CONNECTED : streaming_;
  if (!open) [[unlikely]] {
    if (const DAT_RETURN refusal = why_no_request(posting.operation)) return refusal;
  }
  Work* work = requests_.take();
  if (work == nullptr) [[unlikely]] {
    work = reclaim_request();
    if (work == nullptr) return kNoRoom;
  }
  work->operation = posting.operation;
  work->suppressed = (posting.flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0;
  work->cookie = posting.cookie;
  work->length = static_cast<uint32_t>(posting.length);
  if (posting.operation == DAT_DTO_BIND_MW) work->subject = rmr;
  requests_.append(*work);

  if (!open && state_ == DAT_EP_STATE_DISCONNECTED) [[unlikely]] {
    flush();
  } else if (const DAT_RETURN refusal = post()) [[unlikely]] {
    requests_.withdraw(*work);
    return refusal;
  }
  if (posting.counter == DCNT_EP_ALL_COUNTERS) return DAT_SUCCESS;
  ++counters_[posting.counter];
  if (posting.counter < DCNT_EP_POST_CMP_SWAP) counters_[posting.counter + 1] += posting.length;
  return DAT_SUCCESS;
}

inline DAT_RETURN Endpoint::post_receive(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                         DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.receive_segments, length)) return refusal;
  if ((flags & ~kCompletionFlags) != 0) return invalid_argument(5);
  Work* const work = receives_.take();
  if (work == nullptr) [[unlikely]] {
    return why_no_receive();
  }
  work->cookie = cookie;
  receives_.append(*work);

  if (state_ == DAT_EP_STATE_DISCONNECTED) [[unlikely]] {
    flush();
  } else if (const DAT_RETURN refusal = queue_pair_->receive(Segments(segments, count))) [[unlikely]] {
    receives_.withdraw(*work);
    return refusal;
  }
  ++counters_[DCNT_EP_POST_RECV];
  counters_[DCNT_EP_POST_RECV_DATA] += length;
  return DAT_SUCCESS;
}

inline DAT_RETURN Endpoint::post_send(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                      DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, length)) return refusal;
  if ((flags & ~kCompletionFlags) != 0) return invalid_argument(5);
  if (length > longest_send_) return failure(DAT_LENGTH_ERROR);
  return submit({DAT_DTO_SEND, cookie, length, flags, DCNT_EP_POST_SEND}, [&] {
    return queue_pair_->send(Segments(segments, count), static_cast<uint32_t>(length), flags);
  });
}

// The local segments decide the length. Consumers leave the remote one unset, so it is not checked.
[[gnu::always_inline]] inline DAT_RETURN Endpoint::post_rdma(Request::Opcode opcode, Posting posting,
                                                             DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
                                                             const DAT_RMR_TRIPLET* remote,
                                                             uint32_t immediate) noexcept {
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, posting.length))
    return refusal;
  if (remote == nullptr) return invalid_argument(5);
  if ((posting.flags & ~kCompletionFlags) != 0) return invalid_argument(6);
  if (posting.length > longest_rdma_) return failure(DAT_LENGTH_ERROR);
  return submit(posting, [&] {
    return queue_pair_->post({.opcode = opcode,
                              .flags = posting.flags,
                              .segments = Segments(segments, count),
                              .length = static_cast<uint32_t>(posting.length),
                              .remote_key = remote->rmr_context,
                              .remote_address = remote->virtual_address,
                              .operand = immediate});
  });
}

inline DAT_RETURN Endpoint::post_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                       const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma(Request::Opcode::Write, {DAT_DTO_RDMA_WRITE, cookie, 0, flags, DCNT_EP_POST_WRITE}, count,
                   segments, remote, 0);
}

inline DAT_RETURN Endpoint::post_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                      const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma(Request::Opcode::Read, {DAT_DTO_RDMA_READ, cookie, 0, flags, DCNT_EP_POST_READ}, count,
                   segments, remote, 0);
}

}  // namespace dapl
