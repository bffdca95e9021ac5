// Posting and polling. The core's transfer calls are compiled here, so that each becomes one function from
// the dispatch table to the device's library.
#include "dapl/api/transfer_calls.h"
#include "dapl/base/cancellation.h"
#include "openib/verbs/address_handle.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

// The IBV_SEND_* flags that each kind of request can have.
constexpr unsigned kSendFlags = IBV_SEND_SIGNALED | IBV_SEND_FENCE | IBV_SEND_INLINE;
constexpr unsigned kDatagramFlags = kSendFlags & ~IBV_SEND_FENCE;
constexpr unsigned kReadFlags = IBV_SEND_SIGNALED;  // and a fence that is asked for: see submit_slow()

[[gnu::cold, gnu::noinline]] DAT_RETURN result_of_post(int error) {
  return error == 0 ? DAT_RETURN{DAT_SUCCESS} : system_error("posting", error).code();
}

[[gnu::noinline]] int post_recv_guarded(ibv_qp* queue_pair, ibv_recv_wr& request) {
  const NoCancellation no_cancellation;
  ibv_recv_wr* refused;
  return ibv_post_recv(queue_pair, &request, &refused);
}

[[gnu::noinline]] int post_send_guarded(ibv_qp* queue_pair, ibv_send_wr& request) {
  const NoCancellation no_cancellation;
  ibv_send_wr* refused;
  return ibv_post_send(queue_pair, &request, &refused);
}

}  // namespace

// ---- Receives ----

inline int DeviceQueuePair::issue(ibv_recv_wr& request) noexcept {
  receives_.add_to_device();
  ibv_recv_wr* bad;
  if (kernel_calls_ != Driver::KernelCalls::InAnyPostOrPoll) [[likely]] {
    return ibv_post_recv(native(), &request, &bad);
  }
  return post_recv_guarded(native(), request);
}

DAT_RETURN DeviceQueuePair::receive(Segments segments) noexcept {
  assert(lane_.held());
  ibv_recv_wr request;
  request.wr_id = WorkId(this, WorkKind::Receive).value();
  request.next = nullptr;
  packer_.fill(request, segments);
  if (!receives_.has_room()) [[unlikely]] {
    return held(receives_.hold(request));
  }
  const int result = issue(request);
  return result == 0 ? DAT_RETURN{DAT_SUCCESS} : refused(request.wr_id, result);
}

DAT_RETURN SharedQueue::post(Segments segments, SharedReceive* receive) noexcept {
  assert(lane_.held());
  ibv_recv_wr request;
  request.wr_id = WorkId(receive, WorkKind::SharedReceive).value();
  request.next = nullptr;
  packer_.fill(request, segments);
  if (kernel_calls_ || !receives_.has_room()) [[unlikely]] {
    return result_of_post(post_slow(request));
  }
  ibv_recv_wr* bad;
  if (const int result = ibv_post_srq_recv(native(), &request, &bad))
    return result_of_post(errno_of_post(result));
  receives_.add_to_device();
  return DAT_SUCCESS;
}

// ---- Requests ----

// Gives a request its id, and signals it if it has to be.
inline void DeviceQueuePair::count_in(ibv_send_wr& request, WorkKind kind, unsigned send_flags,
                                      bool signalled) noexcept {
  const uint32_t unsignalled = unsignalled_;
  const bool signal =
      signalled || unsignalled >= most_unsignalled_ || requests_.in_device() + 1 == requests_.depth();
  request.wr_id = WorkId(this, kind, unsignalled).value();
  request.next = nullptr;
  request.send_flags = signal ? send_flags | IBV_SEND_SIGNALED : send_flags;
  unsignalled_ = signal ? 0 : unsignalled + 1;
  requests_.add_to_device();
}

inline int DeviceQueuePair::issue(ibv_send_wr& request) const noexcept {
  ibv_send_wr* bad;
  if (kernel_calls_ == Driver::KernelCalls::None) [[likely]] {
    return ibv_post_send(native(), &request, &bad);
  }
  return post_send_guarded(native(), request);
}

// For a request whose wr_id holds just its kind. A type 1 window is bound by a call of its own, and the key
// of a type 2 window is ours to update.
int DeviceQueuePair::issue_any(ibv_send_wr& request) noexcept {
  count_in(request, WorkId(request.wr_id).kind(), request.send_flags,
           (request.send_flags & IBV_SEND_SIGNALED) != 0);
  // siw lets a later request complete before a read. Its own fence is no remedy: while it holds a request
  // back it answers none of the peer's reads, so two ends that both read would wait for each other.
  if (request.opcode == IBV_WR_RDMA_READ && setting_.port.driver().soft_iwarp) requests_.pause();
  if (request.opcode != IBV_WR_BIND_MW) return issue(request);
  ibv_mw* window = request.bind_mw.mw;
  if (window->type == IBV_MW_TYPE_1) {
    const NoCancellation no_cancellation;
    ibv_mw_bind bind{
        .wr_id = request.wr_id, .send_flags = request.send_flags, .bind_info = request.bind_mw.bind_info};
    return ibv_bind_mw(native(), window, &bind);
  }
  const int result = issue(request);
  if (result == 0) window->rkey = request.bind_mw.rkey;
  return result;
}

[[gnu::always_inline]] inline DAT_RETURN DeviceQueuePair::submit(ibv_send_wr& request, uint32_t flags,
                                                                 uint32_t length, unsigned allowed,
                                                                 Dependencies dependencies) noexcept {
  assert(lane_.held());
  const unsigned inline_flag = length != 0 && length <= inline_size_ ? IBV_SEND_INLINE & allowed : 0;
  const bool signalled = (flags & DAT_COMPLETION_SUPPRESS_FLAG) == 0;
  if ((flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0 || request.num_sge > 1 || !requests_.has_room())
      [[unlikely]] {
    request.send_flags = inline_flag | (signalled ? IBV_SEND_SIGNALED : 0);
    return submit_slow(request, WorkKind::Request, flags, allowed, dependencies);
  }
  count_in(request, WorkKind::Request, inline_flag, signalled);
  const int result = issue(request);
  return result == 0 ? DAT_RETURN{DAT_SUCCESS} : refused(request.wr_id, result);
}

[[gnu::noinline]] DAT_RETURN DeviceQueuePair::submit_slow(ibv_send_wr& request, WorkKind kind, uint32_t flags,
                                                          unsigned allowed,
                                                          Dependencies dependencies) noexcept {
  const Port& port = setting_.port;
  const bool fenced = (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0 && allowed != kDatagramFlags;
  // On some devices the backlog is the fence. cxgb4 fences only sends, and siw refuses to fence a read. After
  // a retry, soft-RoCE's fence waits for the reads behind it too, and so for ever.
  const bool waits_for_all = fenced && (port.is_iwarp() || port.driver().soft_roce);
  if (fenced) {
    // An earlier read may not yet have filled the buffer, so it must not be copied now.
    request.send_flags &= ~IBV_SEND_INLINE;
    if (!waits_for_all) request.send_flags |= IBV_SEND_FENCE;
  }

  request.wr_id = WorkId(nullptr, kind).value();
  requests_.resume_if_empty();
  if (!requests_.has_room() || (waits_for_all && requests_.in_device() != unsignalled_))
    return held(requests_.hold(request, dependencies, waits_for_all));

  ibv_send_wr issued = request;
  std::array<std::byte, Driver::kLargestUngatheredInline> bytes;
  ibv_sge gathered{};
  if ((request.send_flags & IBV_SEND_INLINE) != 0 && request.num_sge > 1 &&
      !port.driver().gathers_inline_data && length_of(request) <= bytes.size()) {
    gathered = gather(request, bytes.data());
    issued.sg_list = &gathered;
    issued.num_sge = 1;
  }
  const int result = issue_any(issued);
  return result == 0 ? DAT_RETURN{DAT_SUCCESS} : refused(issued.wr_id, result);
}

DAT_RETURN DeviceQueuePair::submit_signalled(ibv_send_wr request, WorkKind kind, uint32_t flags,
                                             Dependencies dependencies) noexcept {
  packer_.fill(request, {});
  request.send_flags = IBV_SEND_SIGNALED;
  return submit_slow(request, kind, flags, kSendFlags, dependencies);
}

// For a request that has only to complete in its turn.
DAT_RETURN DeviceQueuePair::submit_empty_write(WorkKind kind, uint32_t flags) noexcept {
  return submit_signalled({.opcode = IBV_WR_RDMA_WRITE}, kind, flags);
}

void DeviceQueuePair::report_all_requests() noexcept {
  assert(lane_.held());
  if (requests_.has_backlog()) {
    requests_.newest_held().send_flags |= IBV_SEND_SIGNALED;
  } else if (unsignalled_ != 0 && submit_empty_write(WorkKind::Internal, 0) != DAT_SUCCESS) {
    fail("the device has refused a request");
  }
}

DAT_RETURN DeviceQueuePair::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  ibv_send_wr work;  // Clearing it would cost as much as the post. A driver reads only what the opcode uses.
  packer_.fill(work, segments);
  work.opcode = IBV_WR_SEND;
  return submit(work, flags, length, kSendFlags);
}

// The core's calls pass a constant opcode, so one case remains of the switch.
DAT_RETURN DeviceQueuePair::post(const Request& request) noexcept {
  ibv_send_wr work;  // as in send()
  const auto address_memory = [&](ibv_wr_opcode opcode) {
    work.opcode = opcode;
    work.wr.rdma.remote_addr = request.remote_address;
    work.wr.rdma.rkey = request.remote_key;
  };
  packer_.fill(work, request.segments);
  unsigned allowed = kSendFlags;
  Dependencies dependencies{};
  switch (request.opcode) {
    case Request::Opcode::Write: address_memory(IBV_WR_RDMA_WRITE); break;
    case Request::Opcode::WriteWithImmediate:
      address_memory(IBV_WR_RDMA_WRITE_WITH_IMM);
      work.imm_data = static_cast<uint32_t>(request.operand);
      break;
    case Request::Opcode::Read:
      // siw would fill the first segment only, and report success.
      if (static_cast<uint32_t>(work.num_sge) > setting_.read_segments)
        return failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
      address_memory(IBV_WR_RDMA_READ);
      allowed = kReadFlags;
      break;
    case Request::Opcode::SendWithInvalidate:
      work.opcode = IBV_WR_SEND_WITH_INV;
      work.invalidate_rkey = request.remote_key;
      break;
    case Request::Opcode::FetchAndAdd:
    case Request::Opcode::CompareAndSwap:
      work.opcode = request.opcode == Request::Opcode::FetchAndAdd ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                                   : IBV_WR_ATOMIC_CMP_AND_SWP;
      work.wr.atomic = {.remote_addr = request.remote_address,
                        .compare_add = request.operand,
                        .swap = request.swap,
                        .rkey = request.remote_key};
      allowed = kReadFlags;
      break;
    case Request::Opcode::Datagram: {
      const auto& destination = static_cast<const AddressHandle&>(*request.destination);
      work.opcode = IBV_WR_SEND;
      work.wr.ud = {
          .ah = destination.get(), .remote_qpn = request.remote_key, .remote_qkey = setting_.choices.qkey};
      dependencies[0] = &destination.liveness();
      allowed = kDatagramFlags;
      break;
    }
  }
  uint32_t flags = request.flags;
  if (allowed == kReadFlags) {
    // A fence in the backlog must see every read complete, and on siw a read must pass through issue_any().
    if (setting_.port.driver().soft_roce) flags &= ~DAT_COMPLETION_SUPPRESS_FLAG;
    if (setting_.port.driver().soft_iwarp) flags |= DAT_COMPLETION_BARRIER_FENCE_FLAG;
  }
  return submit(work, flags, request.length, allowed, dependencies);
}

// ---- Backlogs and refusals ----

[[gnu::cold, gnu::noinline]] DAT_RETURN DeviceQueuePair::held(bool success) noexcept {
  follow_up_.schedule();
  return result_of_post(success ? 0 : ENOMEM);
}

[[gnu::cold, gnu::noinline]] void DeviceQueuePair::issue_backlogs() noexcept {
  const auto backlogs = [this] { return std::pair(requests_.has_backlog(), receives_.has_backlog()); };
  const auto before = backlogs();
  // A refusal that the consumer need not hear of still ends the backlog.
  int error = requests_.issue_backlog(
      [this](ibv_send_wr& request) {
        const int result = issue_any(request);
        return result == 0 ? 0 : std::max(withdraw(WorkId(request.wr_id), result), 1);
      },
      unsignalled_);
  if (error == 0) {
    error = receives_.issue_backlog([this](ibv_recv_wr& request) {
      const int result = issue(request);
      return result == 0 ? 0 : std::max(withdraw(WorkId(request.wr_id), result), 1);
    });
  }
  if (error != 0) {
    fail(error == ESTALE ? "a request names an RMR, LMR or address handle that has been freed"
                         : "the device has refused a queued request");
  }
  if (backlogs() != before) follow_up_.schedule();
}

// It finds the queue pair by the id, so that a post need not keep that in a register.
[[gnu::cold, gnu::noinline]] DAT_RETURN DeviceQueuePair::refused(uint64_t work_id, int result) noexcept {
  const WorkId id(work_id);
  return result_of_post(static_cast<DeviceQueuePair*>(id.queue_pair())->withdraw(id, result));
}

int DeviceQueuePair::withdraw(WorkId id, int result) noexcept {
  if (id.kind() == WorkKind::Receive) {
    receives_.remove_from_device(1);
  } else {
    unsignalled_ = id.unsignalled();
    requests_.remove_from_device(1);
  }
  return judge_refusal(result);
}

// iWARP's drivers refuse posts from the moment that the peer closes, which is before the connection manager
// says so. Such a request is flushed with the others.
int DeviceQueuePair::judge_refusal(int result) noexcept {
  const int error = errno_of_post(result);
  if (!setting_.port.is_iwarp() || !connected_.load(std::memory_order_relaxed)) return error;
  const NoCancellation no_cancellation;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  const bool closed =
      ibv_query_qp(native(), &attributes, IBV_QP_STATE, &initial) == 0 && attributes.qp_state != IBV_QPS_RTS;
  // With -1, siw has left the request in its queue, where it blocks all others.
  if (!closed && result != -1) return error;
  if (!closed && state_ != State::Stopped)
    events_.failed("the device has refused a request; check that max_rdma_read_out allows a read");
  state_ = State::Stopped;
  requests_.refuse_more();
  receives_.refuse_more();
  return 0;
}

// ---- Completions ----

inline bool DeviceQueuePair::hand_out_request(DAT_EVENT& event) noexcept {
  if (!Endpoint::of(events_).hand_out_request(event)) return false;
  if (requests_.remove_from_device(1)) issue_backlogs();
  return true;
}

inline bool DeviceQueuePair::hand_out_receive(uint32_t length, DAT_EVENT& event) noexcept {
  if (!Endpoint::of(events_).hand_out_receive(length, event)) return false;
  if (receives_.remove_from_device(1)) issue_backlogs();
  return true;
}

inline bool DeviceQueuePair::hand_out_shared_receive(SharedReceive* receive, uint32_t length,
                                                     DAT_EVENT& event) noexcept {
  if (!Endpoint::of(events_).hand_out_shared_receive(receive, length, event)) return false;
  shared_queue_->retire();
  return true;
}

inline void DeviceQueuePair::report(const ibv_wc& completion) noexcept {
  const WorkId id(completion.wr_id);
  const bool success = completion.status == IBV_WC_SUCCESS;
  if (success && id.kind() == WorkKind::Request) {
    Endpoint::of(events_).requests_succeeded(id.unsignalled());
    if (requests_.remove_from_device(id.unsignalled() + 1)) issue_backlogs();
  } else if (success && id.kind() == WorkKind::Receive && (completion.wc_flags & kRareArrival) == 0) {
    Endpoint::of(events_).receive_done({.length = completion.byte_len});
    if (receives_.remove_from_device(1)) issue_backlogs();
  } else {
    report_slow(completion);
  }
}

inline bool CompletionQueue::hand_out(const ibv_wc& completion, DAT_EVENT& event) noexcept {
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    return false;
  }
  const WorkId id(completion.wr_id);
  auto* const queue_pair = static_cast<DeviceQueuePair*>(id.queue_pair());
  if (id.is_just(WorkKind::Request)) return queue_pair->hand_out_request(event);
  if ((completion.wc_flags & kRareArrival) != 0) [[unlikely]] {
    return false;
  }
  if (id.is_just(WorkKind::Receive)) return queue_pair->hand_out_receive(completion.byte_len, event);
  DeviceQueuePair* const sharer =
      id.kind() == WorkKind::SharedReceive ? sharers_.find(completion.qp_num) : nullptr;
  return sharer != nullptr &&
         sharer->hand_out_shared_receive(id.shared_receive(), completion.byte_len, event);
}

inline int CompletionQueue::fill_batch(ibv_cq* cq) noexcept {
  assert(lane_.held() && next_ == end_);
  const int count = ibv_poll_cq(cq, kPollBatch, batch_.data());
  if (count < 0) [[unlikely]] {
    failed();
    return 0;
  }
  return count;
}

Polled CompletionQueue::poll_into(void* first_cq, DAT_EVENT& event) noexcept {
  const ibv_wc* completion = next_;
  if (completion == end_) [[likely]] {
    if (!polls_plainly_) [[unlikely]] {
      return Polled::More;
    }
    const unsigned count = fill_batch(static_cast<ibv_cq*>(first_cq));
    if (count == 0) return Polled::Drained;
    completion = batch_.data();
    end_ = completion + count;
  }
  next_ = completion + 1;
  if (hand_out(*completion, event)) [[likely]] {
    return Polled::HandedOut;
  }
  next_ = completion;
  return Polled::More;
}

inline void CompletionQueue::report(std::span<const ibv_wc> completions) noexcept {
  for (const ibv_wc& completion : completions) {
    const WorkId id(completion.wr_id);
    if (id.kind() != WorkKind::SharedReceive) {
      static_cast<DeviceQueuePair*>(id.queue_pair())->report(completion);
    } else if (DeviceQueuePair* const sharer = sharers_.find(completion.qp_num)) {
      sharer->report(completion);
    }
  }
}

// What a dequeue has left in the batch comes first. It may be another DeviceCq's, and this one may have more.
inline Polled CompletionQueue::poll_unguarded(ibv_cq* cq) noexcept {
  const bool left_over = next_ != end_;
  const std::span<const ibv_wc> batch = left_over ? std::span(std::exchange(next_, end_), end_)
                                                  : std::span<const ibv_wc>(batch_.data(), fill_batch(cq));
  report(batch);
  return left_over || batch.size() == kPollBatch ? Polled::More : Polled::Drained;
}

[[gnu::noinline]] Polled CompletionQueue::poll(ibv_cq* cq) noexcept {
  std::optional<NoCancellation> no_cancellation;
  if (port_.driver().kernel_calls == Driver::KernelCalls::InAnyPostOrPoll) no_cancellation.emplace();
  return poll_unguarded(cq);
}

DAPL_FLATTEN Polled CompletionQueue::poll() noexcept {
  if (polls_plainly_) return poll_unguarded(device_cqs_.front().cq.get());
  Polled outcome = Polled::Drained;
  for (const DeviceCq& device_cq : device_cqs_) outcome = std::max(outcome, poll(device_cq.cq.get()));
  return outcome;
}

}  // namespace dapl::verbs

void dapl::add_transfer_calls(DAT_PROVIDER& table) {
  fill_transfer_calls<verbs::DeviceQueuePair, verbs::CompletionQueue, verbs::SharedQueue>(table);
}
