#include "dapl/adapter/attributes.h"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "dapl/base/settings.h"

namespace dapl {
namespace {

DAT_BOOLEAN boolean(bool value) { return value ? DAT_TRUE : DAT_FALSE; }
const char* word(bool value) { return value ? "TRUE" : "FALSE"; }

constexpr size_t kPortStatusIndex = 7;

// Up to DAT_IB_UD they stand in the order of OFA dapl.
NamedAttributes named_attributes(const DeviceInfo& device, const ManagerInfo& manager) {
  NamedAttributes named{
      {"DAT_IB_PROVIDER_NAME", manager.provider_name},
      {"DAT_IB_DEVICE_NAME", device.device_name},
      {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
      {"DAT_IB_RDMA_READ", word(device.limits.max_rdma_read_per_ep_out > 0)},
      {"DAT_IB_NODE_GUID", device.node_guid},
      {"DAT_IB_GID", device.gid},
      {"DAT_IB_TRANSPORT_MTU", std::to_string(device.mtu)},
      {"DAT_IB_PORT_STATUS", ""},
      {"DAT_IB_PORT_NUMBER", std::to_string(device.port_number)},
      {"DAT_EXTENSION_INTERFACE", word(device.immediate_data)},
      {DAT_IB_ATTR_FETCH_AND_ADD, word(device.atomics)},
      {DAT_IB_ATTR_CMP_AND_SWAP, word(device.atomics)},
      {DAT_IB_ATTR_IMMED_DATA, word(device.immediate_data)},
      {DAT_IB_ATTR_UD, word(manager.datagrams)},
      {DAT_IB_ATTR_COUNTERS, word(true)},
      {"DAT_THREAD_SAFE", word(true)},  // The registry asks this where dat.conf says nonthreadsafe.
      {"DAT_IB_DATA_IN_ORDER", word(device.data_in_order)},
      {"DAT_IB_SOLICITED_EVENTS", word(false)},  // Every message ends a wait.
      {"DAT_COMMON_SERVICE_POINTS", word(manager.ip_addressed)},
      {"DAT_PROVIDER_RELEASE", "udapl " UDAPL_VERSION},
      {"DAT_CONNECT_WAITS_FOR_LISTENER", word(manager.repeats_connects)},
  };
  if (!manager.auto_choice.chosen.empty()) {
    named.emplace_back("DAT_AUTO_CHOSEN", manager.auto_choice.chosen);
    named.emplace_back("DAT_AUTO_PASSED_OVER", manager.auto_choice.passed_over);
  }
  // Some consumers look for this name and never read its value.
  if (!manager.datagrams) std::erase_if(named, [](const auto& pair) { return pair.first == DAT_IB_ATTR_UD; });
  named.insert(named.end(), device.further_attributes.begin(), device.further_attributes.end());
  return named;
}

DAT_RMR_SCOPE window_scope(const DeviceInfo& device) {
  if (device.zone_windows && device.endpoint_windows) return DAT_RMR_SCOPE_ANY;
  return device.endpoint_windows ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ;
}

}  // namespace

Attributes::Attributes(const DAT_PROVIDER_INFO& entry, const Device& device, const ManagerInfo& manager)
    : entry_(entry),
      device_(device),
      manager_(manager),
      address_(manager.address),
      adapter_(device.info().limits),
      named_text_(named_attributes(device.info(), manager)) {
  for (const auto& [name, value] : named_text_) named_.push_back({name.c_str(), value.c_str()});

  device.info().device_name.copy(adapter_.adapter_name, sizeof adapter_.adapter_name - 1);
  adapter_.ia_address_ptr = &address_.any;
  // The totals are those of one endpoint, as in OFA dapl, because programs copy them into their endpoints.
  adapter_.max_rdma_read_in = adapter_.max_rdma_read_per_ep_in;
  adapter_.max_rdma_read_out = adapter_.max_rdma_read_per_ep_out;
  adapter_.zb_supported = DAT_FALSE;
  adapter_.extension_supported = device.info().immediate_data ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE;
  adapter_.extension_version = DAT_IB_EXTENSION_VERSION;
  if (const auto deepest = setting_if_set("DAPL_WR_MAX")) {
    adapter_.max_dto_per_ep = std::min(adapter_.max_dto_per_ep, static_cast<DAT_COUNT>(*deepest));
    adapter_.max_recv_per_srq = std::min(adapter_.max_recv_per_srq, static_cast<DAT_COUNT>(*deepest));
  }
}

// DAT has one depth for all endpoints, and one count of segments for endpoints and shared queues.
void Attributes::describe_adapter(DAT_IA_ATTR& reported) const {
  const DeviceInfo& device = device_.info();
  reported = adapter_;
  if (manager_.datagrams) reported.max_dto_per_ep = std::min(reported.max_dto_per_ep, device.datagram_depth);
  if (reported.max_srqs > 0)
    reported.max_iov_segments_per_dto =
        std::min(reported.max_iov_segments_per_dto, device.shared_queue_segments);
}

void Attributes::describe_provider(DAT_PROVIDER_ATTR& provider) {
  // Another thread may be reading the list that an earlier query gave it, so it is written only for a change.
  const char*& reported_status = named_[kPortStatusIndex].value;
  if (const char* status = device_.port_status(); std::strcmp(status, reported_status) != 0)
    reported_status = status;

  constexpr DAT_BOOLEAN kYes = DAT_TRUE;
  constexpr DAT_BOOLEAN kNo = DAT_FALSE;
  const bool shared_queues = adapter_.max_srqs > 0;
  const DAT_PROVIDER_ATTR described{
      .provider_version_major = 2,
      .provider_version_minor = 0,
      // OFA dapl's registry finds the entry again by these two and is_thread_safe, so they repeat dat.conf.
      .dapl_version_major = entry_.dapl_version_major,
      .dapl_version_minor = entry_.dapl_version_minor,
      .lmr_mem_types_supported = static_cast<DAT_MEM_TYPE>(DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL),
      .iov_ownership_on_return = DAT_IOV_CONSUMER,
      .dat_qos_supported = DAT_QOS_BEST_EFFORT,
      .completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(kCompletionFlags),
      .is_thread_safe = entry_.is_thread_safe,
      .max_private_data_size = static_cast<DAT_COUNT>(manager_.connect_data_limit),
      .supports_multipath = kNo,
      .ep_creator = DAT_PSP_CREATES_EP_IFASKED,
      .pz_support = DAT_PZ_UNIQUE,
      .optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT,
      // Software, request, transfer, connection and bind events mix freely; asynchronous ones stay apart.
      .evd_stream_merging_supported = {{kYes, kYes, kYes, kYes, kYes, kNo},
                                       {kYes, kYes, kYes, kYes, kYes, kNo},
                                       {kYes, kYes, kYes, kYes, kYes, kNo},
                                       {kYes, kYes, kYes, kYes, kYes, kNo},
                                       {kYes, kYes, kYes, kYes, kYes, kNo},
                                       {kNo, kNo, kNo, kNo, kNo, kYes}},
      .srq_supported = boolean(shared_queues),
      .srq_watermarks_supported = shared_queues ? 0x111 : 0,  // low, soft high and hard high
      .srq_ep_pz_difference_supported = kNo,
      .srq_info_supported = shared_queues ? 0x11 : 0,  // available and outstanding counts
      .ep_recv_info_supported = 0x11,                  // buffers allocated, and their span
      .lmr_sync_req = kNo,
      .dto_async_return_guaranteed = kNo,
      .rdma_write_for_rdma_read_req = kNo,
      .rdma_read_lmr_rmr_context_exposure = kNo,
      .rmr_scope_supported = window_scope(device_.info()),
      .is_signal_safe = kNo,
      .ha_supported = kNo,
      .ha_loadbalancing = DAT_HA_LB_NONE,
      .num_provider_specific_attr = static_cast<DAT_COUNT>(named_.size()),
      .provider_specific_attr = named_.data(),
  };
  // The structure has a const member, so it cannot be assigned.
  std::memcpy(static_cast<void*>(&provider), &described, sizeof described);
  std::memcpy(provider.provider_name, entry_.ia_name, sizeof provider.provider_name);
}

}  // namespace dapl
