// The posts that carry nearly all traffic. `Pair` is the type of the queue pair: see api/transfer_calls.h.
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
  request.kind = posting.kind;
  request.flags = static_cast<uint8_t>(posting.flags);
  request.cookie.as_64 = posting.cookie.as_64;
  request.length = static_cast<uint32_t>(posting.length);
  if (posting.kind == DAT_DTO_BIND_MW) request.rmr = posting.rmr;
  count_post(posting.kind, request.length, +1);
}

// Records a request, and has `post` hand it to the device, which may complete it at once.
template <class Post>
DAT_RETURN Endpoint::submit(const Posting& posting, Post post) noexcept {
  const ConnectionState open =
      posting.kind == DAT_IB_DTO_SEND_UD ? ConnectionState::Resolved : ConnectionState::Connected;
  if (connection_.state() != open || !requests_.has_room()) [[unlikely]] {
    if (const std::optional<DAT_RETURN> result = intercept_request(posting)) return *result;
  }
  record_request(posting);
  const DAT_RETURN refusal = post();
  return refusal == DAT_SUCCESS ? refusal : withdraw(requests_, refusal);
}

template <class Pair>
DAT_RETURN Endpoint::post_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                               DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.receive_segments, length)) return refusal;
  if ((flags & ~kCompletionFlags) != 0) return invalid_argument(5);
  if (!receives_.make_room()) [[unlikely]] {
    return why_no_receive();
  }
  Operation& receive = receives_.append();
  receive.kind = DAT_DTO_RECEIVE;
  receive.cookie = cookie;
  receive.length = static_cast<uint32_t>(length);
  count_post(DAT_DTO_RECEIVE, receive.length, +1);
  if (is_ending(connection_.state())) [[unlikely]] {
    return accept_to_flush();
  }
  const DAT_RETURN refusal = static_cast<Pair&>(*queue_pair_).receive(Segments(segments, count));
  return refusal == DAT_SUCCESS ? refusal : withdraw(receives_, refusal);
}

template <class Pair>
DAT_RETURN Endpoint::post_send(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                               DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, length)) return refusal;
  if ((flags & ~kCompletionFlags) != 0) return invalid_argument(5);
  if (length > longest_send_) return failure(DAT_LENGTH_ERROR);
  return submit({DAT_DTO_SEND, cookie, length, flags}, [&] {
    return static_cast<Pair&>(*queue_pair_)
        .send(Segments(segments, count), static_cast<uint32_t>(length), flags);
  });
}

// The local segments decide the length. Consumers leave the remote one unset, so it is not checked.
template <class Pair>
DAT_RETURN Endpoint::post_rdma(Request::Opcode opcode, Posting posting, DAT_COUNT count,
                               const DAT_LMR_TRIPLET* segments, const DAT_RMR_TRIPLET* remote,
                               uint32_t immediate) noexcept {
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, posting.length))
    return refusal;
  if (remote == nullptr) return invalid_argument(5);
  if ((posting.flags & ~kCompletionFlags) != 0) return invalid_argument(6);
  if (posting.length > longest_rdma_) return failure(DAT_LENGTH_ERROR);
  return submit(posting, [&] {
    return static_cast<Pair&>(*queue_pair_)
        .post({.opcode = opcode,
               .flags = posting.flags,
               .segments = Segments(segments, count),
               .length = static_cast<uint32_t>(posting.length),
               .remote_key = remote->rmr_context,
               .remote_address = remote->virtual_address,
               .operand = immediate});
  });
}

template <class Pair>
DAT_RETURN Endpoint::post_rdma_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                     const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma<Pair>(Request::Opcode::Write, {DAT_DTO_RDMA_WRITE, cookie, 0, flags}, count, segments,
                         remote, 0);
}

template <class Pair>
DAT_RETURN Endpoint::post_rdma_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                    const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma<Pair>(Request::Opcode::Read, {DAT_DTO_RDMA_READ, cookie, 0, flags}, count, segments,
                         remote, 0);
}

}  // namespace dapl
