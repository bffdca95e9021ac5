// Every post, in any state and with any arguments. As in OFA dapl, flags that mean nothing are ignored.
#include "dapl/endpoint/post.h"

#include "dapl/adapter/adapter.h"

namespace dapl {
namespace {

constexpr uint32_t kAtomicSize = 8;

}  // namespace

DAT_RETURN Endpoint::admit_request(uint8_t kind) noexcept {
  if (spec_.datagram != (kind == DAT_IB_DTO_SEND_UD)) return kInvalidHandle<Endpoint>;
  const ConnectionState state = this->state();
  // A datagram may go to a peer that another endpoint has resolved.
  const bool open = spec_.datagram ? queue_pair_ != nullptr : state == ConnectionState::Connected;
  if (!open && !is_ending(state)) return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED);
  // A consumer that suppresses completions has no reason to poll, so their records are fetched here.
  if (!requests_.make_room()) collect_requests();
  return requests_.make_room() ? DAT_RETURN{DAT_SUCCESS} : kNoRoom;
}

DAT_RETURN Endpoint::why_no_receive() const noexcept {
  if (configuration_.srq) return failure(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
  return queue_pair_ ? kNoRoom : failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PZ);
}

// The operation has been recorded, and the device will not see it. If the connection is still ending, its
// last step does the flush.
DAT_RETURN Endpoint::accept_to_flush() noexcept {
  if (connection_.state() == ConnectionState::Disconnected) flush_some();
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::withdraw(OperationQueue& queue, DAT_RETURN refusal) noexcept {
  Operation& operation = queue.withdraw_newest();
  count_post(operation.kind, operation.length, -1);
  queue.release(operation);
  return refusal;
}

// Records a request, and has `post` hand it to the device.
template <class Post>
DAT_RETURN Endpoint::submit(const Posting& posting, Post post) noexcept {
  if (const DAT_RETURN refusal = admit_request(posting.kind)) return refusal;
  record_request(posting);
  return is_ending(state()) ? accept_to_flush() : withdraw_if_refused(requests_, post());
}

DAT_RETURN Endpoint::post_any_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                   DAT_COMPLETION_FLAGS /*flags*/) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.receive_segments, length)) return refusal;
  if (!receives_.make_room()) return why_no_receive();
  record_receive(cookie, static_cast<uint32_t>(length));
  if (is_ending(connection_.state())) return accept_to_flush();
  return withdraw_if_refused(receives_, queue_pair_->receive(Segments(segments, count)));
}

DAT_RETURN Endpoint::post_any_send(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                   DAT_COMPLETION_FLAGS flags) noexcept {
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, length)) return refusal;
  if (length > longest_send_) return failure(DAT_LENGTH_ERROR);
  return submit({DAT_DTO_SEND, cookie, length, flags}, [&] {
    return queue_pair_->send(Segments(segments, count), static_cast<uint32_t>(length), flags);
  });
}

// The local segments decide the length. Consumers leave the remote one unset, so it is not checked.
DAT_RETURN Endpoint::post_rdma(Request::Opcode opcode, Posting posting, DAT_COUNT count,
                               const DAT_LMR_TRIPLET* segments, const DAT_RMR_TRIPLET* remote,
                               uint32_t immediate) noexcept {
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, posting.length))
    return refusal;
  if (remote == nullptr) return invalid_argument(5);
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

DAT_RETURN Endpoint::post_any_rdma_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                         const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma(Request::Opcode::Write, {DAT_DTO_RDMA_WRITE, cookie, 0, flags}, count, segments, remote,
                   0);
}

DAT_RETURN Endpoint::post_rdma_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                    const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept {
  return post_rdma(Request::Opcode::Read, {DAT_DTO_RDMA_READ, cookie, 0, flags}, count, segments, remote, 0);
}

DAT_RETURN Endpoint::post_send_with_invalidate(DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                               DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key) noexcept {
  if (invalidate == DAT_FALSE) return post_any_send(count, segments, cookie, flags);
  if (!adapter().device().info().endpoint_windows) return kNotSupported;
  const DAT_RMR_TRIPLET remote{.rmr_context = key};
  return post_rdma(Request::Opcode::SendWithInvalidate, {DAT_DTO_SEND, cookie, 0, flags}, count, segments,
                   &remote, 0);
}

DAT_RETURN Endpoint::post_rdma_read_to_rmr(const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                           const DAT_RMR_TRIPLET* remote,
                                           DAT_COMPLETION_FLAGS flags) noexcept {
  if (local == nullptr) return invalid_argument(2);
  if (remote == nullptr) return invalid_argument(4);
  std::optional<DAT_LMR_TRIPLET> segment = Rmr::local_segment(adapter(), *local);
  return segment ? post_rdma_read(1, &*segment, cookie, remote, flags) : invalid_argument(2);
}

DAT_RETURN Endpoint::post_write_with_immediate(DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                               DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                               uint32_t immediate, uint32_t flags) noexcept {
  if (!adapter().device().info().immediate_data) return kNotSupported;
  return post_rdma(Request::Opcode::WriteWithImmediate, {DAT_IB_DTO_RDMA_WRITE_IMMED, cookie, 0, flags},
                   count, segments, remote, immediate);
}

DAT_RETURN Endpoint::post_atomic(uint64_t operand, std::optional<uint64_t> swap, const DAT_LMR_TRIPLET* local,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 uint32_t flags) noexcept {
  const int local_position = swap ? 4 : 3;
  if (!adapter().device().info().atomics) return kNotSupported;
  if (local == nullptr) return invalid_argument(local_position);
  if (remote == nullptr || remote->virtual_address % kAtomicSize != 0)
    return invalid_argument(local_position + 2);
  if (local->segment_length < kAtomicSize) return failure(DAT_LENGTH_ERROR);

  const DAT_LMR_TRIPLET old_value{local->virtual_address, kAtomicSize, local->lmr_context};
  const Posting posting{static_cast<uint8_t>(swap ? DAT_IB_DTO_CMP_SWAP : DAT_IB_DTO_FETCH_ADD), cookie,
                        kAtomicSize, flags};
  return submit(posting, [&] {
    return queue_pair_->post({.opcode = swap ? Request::Opcode::CompareAndSwap : Request::Opcode::FetchAndAdd,
                              .flags = flags,
                              .segments = Segments(&old_value, 1),
                              .length = kAtomicSize,
                              .remote_key = remote->rmr_context,
                              .remote_address = remote->virtual_address,
                              .operand = operand,
                              .swap = swap.value_or(0)});
  });
}

DAT_RETURN Endpoint::post_datagram(DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                   const DAT_IB_ADDR_HANDLE* destination, DAT_DTO_COOKIE cookie,
                                   uint32_t flags) noexcept {
  if (!adapter().manager().info().datagrams) return kNotSupported;
  if (!spec_.datagram) return kInvalidHandle<Endpoint>;
  uint64_t length = 0;
  if (const DAT_RETURN refusal = measure(count, segments, spec_.request_segments, length)) return refusal;
  const AddressHandle* const peer = datagrams_ ? datagrams_->find(destination) : nullptr;
  if (peer == nullptr) return invalid_argument(4);
  if (length > adapter().device().info().datagram_size) return failure(DAT_LENGTH_ERROR);
  return submit({DAT_IB_DTO_SEND_UD, cookie, length, flags}, [&] {
    return queue_pair_->post({.opcode = Request::Opcode::Datagram,
                              .flags = flags,
                              .segments = Segments(segments, count),
                              .length = static_cast<uint32_t>(length),
                              .remote_key = destination->qpn,
                              .destination = peer});
  });
}

DAT_RETURN Endpoint::post_bind(const Binding& binding, DAT_RMR_HANDLE rmr, uint32_t bind_number,
                               DAT_RMR_COOKIE cookie, uint32_t& key) noexcept {
  const Guard guard(lane());
  return submit({DAT_DTO_BIND_MW, cookie, 0, binding.flags, rmr, bind_number},
                [&] { return queue_pair_->bind(binding, key); });
}

}  // namespace dapl
