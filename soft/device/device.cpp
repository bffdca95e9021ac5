#include "soft/device/device.h"

#include <array>
#include <cstdio>

#include "soft/device/queue_pair.h"
#include "soft/memory/objects.h"

namespace dapl::soft {
namespace {

constexpr DAT_COUNT kMaxObjects = 32768;
constexpr DAT_COUNT kMaxDepth = 65536;
constexpr uint32_t kMtu = 4096;  // no limit here; programs size their messages by it

DAT_IA_ATTR limits() {
  DAT_IA_ATTR limits{};
  std::snprintf(limits.vendor_name, sizeof limits.vendor_name, "software");
  limits.max_eps = limits.max_evds = limits.max_pzs = limits.max_srqs = limits.max_ep_per_srq = kMaxObjects;
  limits.max_dto_per_ep = limits.max_recv_per_srq = kMaxDepth;
  limits.max_evd_qlen = 1 << 20;
  limits.max_rdma_read_per_ep_in = limits.max_rdma_read_per_ep_out = kMaxRdAtomics;
  limits.max_rdma_read_per_ep_in_guaranteed = limits.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
  limits.max_iov_segments_per_dto = kMaxSegments;
  limits.max_iov_segments_per_rdma_read = limits.max_iov_segments_per_rdma_write = kMaxSegments;
  limits.max_message_size = limits.max_rdma_size = kMaxTransfer;
  limits.max_lmrs = KeyTable::kMaxRegions;
  limits.max_rmrs = KeyTable::kMaxWindows;
  limits.max_lmr_block_size = UINT32_MAX;
  limits.max_lmr_virtual_address = limits.max_rmr_target_address = UINTPTR_MAX;
  return limits;
}

// The address in the form of a RoCE GID, from its group number `first` on.
std::string gid_groups(const Address& address, size_t first) {
  in6_addr gid = address.v6.sin6_addr;
  if (address.family() == AF_INET) gid = {{.__u6_addr32 = {0, 0, htonl(0xffff), address.v4.sin_addr.s_addr}}};
  std::string text;
  for (size_t i = first; i < std::size(gid.s6_addr16); ++i) {
    std::array<char, 6> group{};
    std::snprintf(group.data(), group.size(), ":%04x", ntohs(gid.s6_addr16[i]));
    text += group.data();
  }
  return text.substr(1);
}

}  // namespace

SoftDevice::SoftDevice(const BackendContext& context)
    : adapter_(context),
      info_{.limits = limits(),
            .atomics = true,
            .immediate_data = true,
            .zone_windows = true,
            .endpoint_windows = true,
            .device_name = adapter_.entry.device,
            .node_guid = gid_groups(adapter_.entry.address, 4),
            .gid = gid_groups(adapter_.entry.address, 0),
            .mtu = kMtu,
            .data_in_order = true} {}

std::unique_ptr<ProtectionDomain> SoftDevice::create_domain() {
  return std::make_unique<Domain>(next_number());
}

std::unique_ptr<MemoryRegion> SoftDevice::register_memory(ProtectionDomain& domain, void* address,
                                                          size_t length, Privileges privileges) {
  return std::make_unique<Region>(adapter_.keys, Domain::zone_of(domain), address, length, privileges);
}

std::unique_ptr<MemoryWindow> SoftDevice::create_window(ProtectionDomain& domain, WindowScope scope) {
  return std::make_unique<Window>(adapter_.keys, Domain::zone_of(domain), scope);
}

std::unique_ptr<CompletionQueue> SoftDevice::create_completion_queue(uint32_t /*expected_depth*/,
                                                                     const Lane& /*lane*/,
                                                                     CompletionQueueEvents& /*events*/) {
  return std::make_unique<SoftCompletionQueue>();
}

std::unique_ptr<SharedQueue> SoftDevice::create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                             uint32_t segments, const Lane& lane,
                                                             SharedQueueEvents& events) {
  return std::make_unique<SoftSharedQueue>(Domain::zone_of(domain), depth, segments, lane, events);
}

std::unique_ptr<QueuePair> SoftDevice::create_queue_pair(const QueuePairSpec& spec, const Lane& lane,
                                                         QueuePairEvents& events) {
  return std::make_unique<SoftQueuePair>(adapter_, next_number(), spec, lane, events);
}

}  // namespace dapl::soft
