// Turns the seam's posts into work requests, and builds the core's transfer calls around them.
#include "dapl/api/transfer_calls.h"
#include "dapl/base/cancellation.h"
#include "openib/verbs/address_handle.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

constexpr uint32_t kNeverInline = UINT32_MAX;

// For the operations that consume no receive at the peer.
constexpr uint32_t unsolicited(uint32_t flags) {
  return flags & ~uint32_t{DAT_COMPLETION_SOLICITED_WAIT_FLAG};
}

void address_memory(ibv_send_wr& work, ibv_wr_opcode opcode, const Request& request) {
  work.opcode = opcode;
  work.wr.rdma = {.remote_addr = request.remote_address, .rkey = request.remote_key};
}

void address_word(ibv_send_wr& work, ibv_wr_opcode opcode, const Request& request) {
  work.opcode = opcode;
  work.wr.atomic = {.remote_addr = request.remote_address,
                    .compare_add = request.operand,
                    .swap = request.swap,
                    .rkey = request.remote_key};
}

}  // namespace

inline unsigned DeviceQueuePair::send_flags(uint32_t flags, uint32_t length) const noexcept {
  unsigned result = length < inline_bound_ ? IBV_SEND_SIGNALED | IBV_SEND_INLINE : IBV_SEND_SIGNALED;
  if ((flags & (DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG)) != 0) [[unlikely]] {
    if ((flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0) result |= IBV_SEND_SOLICITED;
    if ((flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0) result |= IBV_SEND_FENCE;
  }
  return result;
}

inline int DeviceQueuePair::issue(ibv_send_wr& request) const noexcept {
  ibv_send_wr* refused;
  if (!posts_through_kernel_) return ibv_post_send(native(), &request, &refused);
  const NoCancellation no_cancellation;
  return ibv_post_send(native(), &request, &refused);
}

// Binds too: a type 1 window has a call of its own, and the key of a type 2 window is ours to update.
int DeviceQueuePair::issue_any(ibv_send_wr& request) const noexcept {
  if (request.opcode != IBV_WR_BIND_MW) return issue(request);
  ibv_mw* window = request.bind_mw.mw;
  if (window->type == IBV_MW_TYPE_1) {
    const NoCancellation no_cancellation;
    ibv_mw_bind bind{
        .wr_id = request.wr_id, .send_flags = request.send_flags, .bind_info = request.bind_mw.bind_info};
    return ibv_bind_mw(native(), window, &bind);
  }
  const int error = issue(request);
  if (error == 0) window->rkey = request.bind_mw.rkey;
  return error;
}

DAT_RETURN DeviceQueuePair::receive(Segments segments) noexcept {
  set_segments(receive_, segments);
  const int error = receives_.try_post(receive_, [this](ibv_recv_wr& work) { return issue(work); });
  if (error == 0) return DAT_SUCCESS;
  return hold_or_refuse(WorkKind::Receive, error);
}

DAT_RETURN DeviceQueuePair::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  set_segments(send_, segments);
  send_.send_flags = send_flags(flags, length);
  const int error = requests_.try_post(send_, [this](ibv_send_wr& work) { return issue(work); });
  if (error == 0) return DAT_SUCCESS;
  return hold_or_refuse(WorkKind::Request, error);
}

// Out of line, so that its callers keep nothing but `this` across the call to the device.
[[gnu::noinline]] DAT_RETURN DeviceQueuePair::hold_or_refuse(WorkKind kind, int error) noexcept {
  return kind == WorkKind::Receive ? receives_.hold_or_refuse(error, receive_)
                                   : requests_.hold_or_refuse(error, send_);
}

DAT_RETURN DeviceQueuePair::post(const Request& request) noexcept {
  ibv_send_wr work = send_;
  set_segments(work, request.segments);
  uint32_t flags = request.flags;
  uint32_t length = request.length;
  const Lifeline* need = nullptr;

  switch (request.opcode) {
    case Request::Opcode::Write:
      address_memory(work, IBV_WR_RDMA_WRITE, request);
      flags = unsolicited(flags);
      break;
    case Request::Opcode::WriteWithImmediate:
      address_memory(work, IBV_WR_RDMA_WRITE_WITH_IMM, request);
      work.imm_data = static_cast<uint32_t>(request.operand);
      break;
    case Request::Opcode::Read:
      address_memory(work, IBV_WR_RDMA_READ, request);
      flags = unsolicited(flags);
      length = kNeverInline;
      break;
    case Request::Opcode::SendWithInvalidate:
      work.opcode = IBV_WR_SEND_WITH_INV;
      work.invalidate_rkey = request.remote_key;
      break;
    case Request::Opcode::FetchAndAdd:
    case Request::Opcode::CompareAndSwap:
      address_word(work,
                   request.opcode == Request::Opcode::FetchAndAdd ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                                  : IBV_WR_ATOMIC_CMP_AND_SWP,
                   request);
      flags = unsolicited(flags);
      length = kNeverInline;
      break;
    case Request::Opcode::Datagram: {
      const auto& destination = static_cast<const AddressHandle&>(*request.destination);
      work.wr.ud = {
          .ah = destination.get(), .remote_qpn = request.remote_key, .remote_qkey = setting_.choices.qkey};
      need = &destination.lifeline();
      flags &= ~uint32_t{DAT_COMPLETION_BARRIER_FENCE_FLAG};  // verbs allow it only on a connection
      break;
    }
  }
  work.send_flags = send_flags(flags, length);
  return requests_.post(work, [this](ibv_send_wr& ready) { return issue(ready); }, {need});
}

DAT_RETURN DeviceQueuePair::bind(const Binding& binding, uint32_t& key) noexcept {
  const NoCancellation no_cancellation;
  Window& window = Window::of(binding.window);
  // The peer may have invalidated it. Doing so again is legal, but crashes soft-RoCE in Linux 6.1.
  if (!binding.was_bound) window.last.bound_through = nullptr;
  // Only the queue pair that bound a type 2 window can invalidate it.
  const dapl::QueuePair* binder = window.last.bound_through;
  if (window.endpoint_scoped() && binder != nullptr && binder != this) window.release();
  try {
    if (const DAT_RETURN result = post_bind(binding, window); result != DAT_SUCCESS) return result;
  } catch (const Error& error) {
    return error.code();
  }
  key = window.last.key;
  return DAT_SUCCESS;
}

DAT_RETURN DeviceQueuePair::post_bind(const Binding& binding, Window& window) {
  ibv_mw* const native_window = window.native();
  if (window.endpoint_scoped()) {
    const bool bound = window.last.bound_through != nullptr;
    if (binding.region == nullptr) {
      return bound ? invalidate(window, WorkKind::Request, binding.flags) : post_nothing(binding.flags);
    }
    if (bound) {
      const DAT_RETURN result = invalidate(window, WorkKind::Invalidation, binding.flags);
      if (result != DAT_SUCCESS) return result;
    }
  }

  ibv_send_wr work{.wr_id = work_id(this, WorkKind::Request),
                   .opcode = IBV_WR_BIND_MW,
                   .send_flags = send_flags(unsolicited(binding.flags), kNeverInline)};
  work.bind_mw = {
      .mw = native_window, .rkey = ibv_inc_rkey(window.last.key), .bind_info = {.mr = window.placeholder()}};
  const Lifeline* region_lifeline = nullptr;
  if (binding.region != nullptr) {
    const Region& region = Region::of(*binding.region);
    work.bind_mw.bind_info = {.mr = region.native(),
                              .addr = binding.address,
                              .length = binding.length,
                              .mw_access_flags = remote_access(binding.privileges) & setting_.remote_access};
    region_lifeline = &region.lifeline();
  }
  const DAT_RETURN result = requests_.post(work, [this](ibv_send_wr& ready) { return issue_any(ready); },
                                           {&window.lifeline(), region_lifeline});
  if (result == DAT_SUCCESS) {
    window.last.key = work.bind_mw.rkey;
    window.last.bound_through = binding.region != nullptr ? this : nullptr;
  }
  return result;
}

// An empty write, for a request that has only to complete in its turn.
DAT_RETURN DeviceQueuePair::post_nothing(uint32_t flags) {
  ibv_send_wr work{.wr_id = work_id(this, WorkKind::Request),
                   .opcode = IBV_WR_RDMA_WRITE,
                   .send_flags = send_flags(unsolicited(flags), kNeverInline)};
  return requests_.post(work, [this](ibv_send_wr& ready) { return issue(ready); });
}

DAT_RETURN DeviceQueuePair::invalidate(Window& window, WorkKind kind, uint32_t flags) {
  ibv_send_wr work{.wr_id = work_id(this, kind),
                   .opcode = IBV_WR_LOCAL_INV,
                   .send_flags = send_flags(unsolicited(flags), kNeverInline)};
  work.invalidate_rkey = window.last.key;
  const DAT_RETURN result =
      requests_.post(work, [this](ibv_send_wr& ready) { return issue(ready); }, {&window.lifeline()});
  if (result == DAT_SUCCESS) window.last.bound_through = nullptr;
  return result;
}

}  // namespace dapl::verbs

void dapl::add_transfer_calls(DAT_PROVIDER& table) {
  fill_transfer_calls<verbs::DeviceQueuePair, verbs::CompletionQueue>(table);
}
