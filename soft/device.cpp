// The software device, and the entry point of the provider.
#include <cstdio>

#include "soft/adapter_state.h"
#include "soft/cm/manager.h"
#include "soft/memory/objects.h"
#include "soft/queue_pair.h"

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
  limits.max_rdma_read_per_ep_in = limits.max_rdma_read_per_ep_out = kMaxFetches;
  limits.max_rdma_read_per_ep_in_guaranteed = limits.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
  limits.max_rdma_read_in = limits.max_rdma_read_out = kMaxObjects * kMaxFetches;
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

class SoftDevice final : public Device {
 public:
  explicit SoftDevice(const BackendContext& context)
      : adapter_(context),
        info_{.limits = limits(),
              .atomics = true,
              .immediate_data = true,
              .zone_windows = true,
              .endpoint_windows = true,
              .device_name = adapter_.interface,
              .node_guid = gid_groups(adapter_.address, 4),
              .gid = gid_groups(adapter_.address, 0),
              .port_status = "ACTIVE",
              .mtu = kMtu,
              .data_in_order = true} {}

  AdapterState& adapter() { return adapter_; }

  const DeviceInfo& info() const override { return info_; }
  void start() override {}

  std::unique_ptr<ProtectionDomain> create_domain() override {
    return std::make_unique<Domain>(next_number());
  }

  std::unique_ptr<MemoryRegion> register_memory(ProtectionDomain& domain, void* address, size_t length,
                                                Privileges privileges) override {
    return std::make_unique<Region>(adapter_, Domain::zone_of(domain), address, length, privileges);
  }

  std::unique_ptr<MemoryWindow> create_window(ProtectionDomain& domain, WindowScope scope) override {
    return std::make_unique<Window>(adapter_, Domain::zone_of(domain), scope);
  }

  std::unique_ptr<CompletionQueue> create_completion_queue(uint32_t /*expected_depth*/, const Lane& /*lane*/,
                                                           CompletionQueueEvents& /*events*/) override {
    return std::make_unique<SoftCompletionQueue>();
  }

  std::unique_ptr<SharedQueue> create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                   uint32_t segments, const Lane& lane,
                                                   SharedQueueEvents& events) override {
    return std::make_unique<SharedReceives>(Domain::zone_of(domain), depth, segments, lane, events);
  }

  std::unique_ptr<QueuePair> create_queue_pair(const QueuePairSpec& spec, const Lane& lane,
                                               QueuePairEvents& events) override {
    return std::make_unique<SoftQueuePair>(adapter_, next_number(), spec, lane, events);
  }

 private:
  // For zones and queue pairs; never 0.
  uint32_t next_number() { return last_number_ = last_number_ % UINT32_MAX + 1; }

  AdapterState adapter_;
  DeviceInfo info_;
  uint32_t last_number_ = 0;
};

}  // namespace
}  // namespace dapl::soft

dapl::Backend dapl::open_backend(const BackendContext& context) {
  auto device = std::make_unique<soft::SoftDevice>(context);
  auto manager = std::make_unique<soft::SoftManager>(device->adapter());
  return {std::move(device), std::move(manager)};
}
