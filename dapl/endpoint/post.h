// The posts that carry nearly all traffic. `Pair` is the type of the queue pair: see api/transfer_calls.h.
#pragma once

#include "dapl/endpoint/endpoint.h"

namespace dapl {

inline void Endpoint::count_post(uint8_t operation, uint32_t length, int64_t change) noexcept {
  // The counter after `counter` counts its bytes.
  const auto count_with_bytes = [&](DAT_EP_COUNTERS counter) {
    counters_[counter] += change;
    counters_[counter + 1] += change * length;
  };
  switch (operation) {
    case DAT_DTO_RECEIVE: return count_with_bytes(DCNT_EP_POST_RECV);
    case DAT_DTO_SEND: return count_with_bytes(DCNT_EP_POST_SEND);
    case DAT_DTO_RDMA_WRITE: return count_with_bytes(DCNT_EP_POST_WRITE);
    case DAT_DTO_RDMA_READ: return count_with_bytes(DCNT_EP_POST_READ);
    case DAT_IB_DTO_RDMA_WRITE_IMMED: return count_with_bytes(DCNT_EP_POST_WRITE_IMM);
    case DAT_IB_DTO_SEND_UD: return count_with_bytes(DCNT_EP_POST_SEND_UD);
    case DAT_IB_DTO_CMP_SWAP: counters_[DCNT_EP_POST_CMP_SWAP] += change; return;
    case DAT_IB_DTO_FETCH_ADD: counters_[DCNT_EP_POST_FETCH_ADD] += change; return;
    default: return;
  }
}

// Has `post` hand the queue's newest operation to the device, which may complete it at once. All else has
// been done before, so that no register has to outlast the call.
template <class Post>
DAT_RETURN Endpoint::issue(WorkQueue& queue, bool flushed, Post post) noexcept {
  if (flushed) [[unlikely]] {
    flush();
  } else if (const DAT_RETURN refusal = post()) [[unlikely]] {
    return withdraw(queue, refusal);
  }
  return DAT_SUCCESS;
}

template <class Post>
DAT_RETURN Endpoint::submit(const Posting& posting, Post post, DAT_RMR_HANDLE rmr) noexcept {
  const bool datagram = posting.operation == DAT_IB_DTO_SEND_UD;
  const bool open = datagram ? spec_.datagram && state_ == DAT_EP_STATE_CONNECTED : streaming_;
  if (!open) [[unlikely]] {
    if (const DAT_RETURN refusal = why_no_request(posting.operation)) return refusal;
  }
  if (!requests_.has_room() && !reclaim_request()) [[unlikely]] {
    return kNoRoom;
  }
  Work& work = requests_.append();
  work.operation = posting.operation;
  work.flags = static_cast<uint8_t>(posting.flags);
  work.tag.cookie.as_64 = posting.cookie.as_64;
  work.length = static_cast<uint32_t>(posting.length);
  if (posting.operation == DAT_DTO_BIND_MW) work.subject = rmr;
  count_post(posting.operation, work.length, +1);
  return issue(requests_, !open && state_ == DAT_EP_STATE_DISCONNECTED, post);
}

inline bool Endpoint::usual_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
                                    DAT_DTO_COOKIE /*cookie*/, DAT_COMPLETION_FLAGS flags) const {
  return count == 1 && receives_.has_room() && segments != nullptr && state_ != DAT_EP_STATE_DISCONNECTED &&
         (flags & ~kCompletionFlags) == 0;
}

template <class Pair>
DAT_RETURN Endpoint::post_receive(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                  DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.receive_segments, length)) return refusal;
  if ((flags & ~kCompletionFlags) != 0) return invalid_argument(5);
  if (!receives_.make_room()) [[unlikely]] {
    return why_no_receive();
  }
  const bool flushed = state_ == DAT_EP_STATE_DISCONNECTED;
  Work& work = receives_.append();
  work.tag.cookie = cookie;
  work.length = static_cast<uint32_t>(length);
  count_post(DAT_DTO_RECEIVE, work.length, +1);
  return issue(receives_, flushed,
               [&] { return static_cast<Pair&>(*queue_pair_).receive(Segments(segments, count)); });
}

inline bool Endpoint::usual_send(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE /*cookie*/,
                                 DAT_COMPLETION_FLAGS flags) const {
  return count == 1 && streaming_ && segments != nullptr && segments->segment_length <= longest_send_ &&
         requests_.has_room() && (flags & ~uint32_t{DAT_COMPLETION_SUPPRESS_FLAG}) == 0;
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
DAT_RETURN Endpoint::post_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma<Pair>(Request::Opcode::Write, {DAT_DTO_RDMA_WRITE, cookie, 0, flags}, count, segments,
                         remote, 0);
}

template <class Pair>
DAT_RETURN Endpoint::post_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                               const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma<Pair>(Request::Opcode::Read, {DAT_DTO_RDMA_READ, cookie, 0, flags}, count, segments,
                         remote, 0);
}

}  // namespace dapl
