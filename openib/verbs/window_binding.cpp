// Binding a memory window, which takes up to two work requests.
#include "dapl/base/cancellation.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {

DAT_RETURN DeviceQueuePair::bind(const Binding& binding, uint32_t& key) noexcept {
  assert(lane_.held());
  const NoCancellation no_cancellation;
  Window& window = Window::of(binding.window);
  // The peer may have invalidated it. Doing so again is legal, but crashes soft-RoCE in Linux 6.1.
  if (!binding.was_bound) window.last.bound_through = nullptr;
  try {
    if (const DAT_RETURN result = post_bind(binding, window); result != DAT_SUCCESS) return result;
  } catch (const std::bad_alloc&) {
    return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
  }
  key = window.last.key;
  return DAT_SUCCESS;
}

// A type 1 window can be bound anew at any time, and is unbound by binding it to nothing. A type 2 window
// must be invalidated for either.
DAT_RETURN DeviceQueuePair::post_bind(const Binding& binding, Window& window) {
  ibv_mw* const native_window = window.native();
  if (window.endpoint_scoped()) {
    const bool bound = window.last.bound_through != nullptr;
    if (binding.region == nullptr) {
      return bound ? invalidate(window, WorkKind::Request, binding.flags)
                   : submit_empty_write(WorkKind::Request, binding.flags);
    }
    if (bound) {
      const DAT_RETURN result = invalidate(window, WorkKind::Internal, binding.flags);
      if (result != DAT_SUCCESS) return result;
    }
  }

  const uint32_t key = ibv_inc_rkey(window.last.key);
  ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
  request.bind_mw = {.mw = native_window, .rkey = key, .bind_info = {.mr = window.placeholder()}};
  Dependencies dependencies{&window.liveness()};
  if (binding.region != nullptr) {
    Region& region = Region::of(*binding.region);
    request.bind_mw.bind_info = {
        .mr = region.native(),
        .addr = binding.address,
        .length = binding.length,
        .mw_access_flags = remote_access(binding.privileges) & setting_.remote_access};
    dependencies[1] = &region.liveness();
  }
  const DAT_RETURN result = submit_signalled(request, WorkKind::Request, binding.flags, dependencies);
  if (result == DAT_SUCCESS)
    window.last = {.key = key, .bound_through = binding.region != nullptr ? this : nullptr};
  return result;
}

DAT_RETURN DeviceQueuePair::invalidate(Window& window, WorkKind kind, uint32_t flags) noexcept {
  ibv_send_wr request{.opcode = IBV_WR_LOCAL_INV};
  request.invalidate_rkey = window.last.key;
  const DAT_RETURN result = submit_signalled(request, kind, flags, {&window.liveness()});
  if (result == DAT_SUCCESS) window.last.bound_through = nullptr;
  return result;
}

}  // namespace dapl::verbs
