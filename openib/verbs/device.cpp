#include "openib/verbs/device.h"

#include "openib/verbs/async_events.h"
#include "openib/verbs/description.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

class OpenDevice final : public Device {
 public:
  OpenDevice(const BackendContext& context, std::unique_ptr<Port> port, const PortChoices& choices,
             const Probe& probed)
      : control_(context.loop.control()),
        port_(std::move(port)),
        info_(describe(*port_, choices, probed)),
        async_events_(*port_, context.loop, context.events),
        setting_{.port = *port_,
                 .async_events = async_events_,
                 .choices = choices,
                 .remote_access = remote_access(
                     DAT_MEM_PRIV_ALL_FLAG | (info_.atomics ? Privileges{DAT_IB_MEM_PRIV_REMOTE_ATOMIC} : 0)),
                 .inline_size = probed.inline_size,
                 .read_segments = static_cast<uint32_t>(info_.limits.max_iov_segments_per_rdma_read)} {}

  const Port& port() const override { return *port_; }
  const DeviceInfo& info() const override { return info_; }
  const char* port_status() const noexcept override { return state_name(port_->state()); }
  void start() override { async_events_.start(); }
  void on_gid_change(std::function<void()> handler) override {
    async_events_.on_gid_change(std::move(handler));
  }
  void read_port_counters(CounterValues& totals) const override { read_counters(*port_, totals); }

  std::unique_ptr<ProtectionDomain> create_domain() override {
    return std::make_unique<Domain>(port_->context());
  }

  std::unique_ptr<MemoryRegion> register_memory(ProtectionDomain& domain, void* address, size_t length,
                                                Privileges privileges) override {
    return std::make_unique<Region>(control_, Domain::of(domain), address, length, region_access(privileges));
  }

  std::unique_ptr<MemoryWindow> create_window(ProtectionDomain& domain, WindowScope scope) override {
    return std::make_unique<Window>(Domain::of(domain), scope);
  }

  std::unique_ptr<dapl::CompletionQueue> create_completion_queue(uint32_t expected_depth, const Lane& lane,
                                                                 CompletionQueueEvents& events) override {
    return std::make_unique<CompletionQueue>(*port_, expected_depth, lane, events);
  }

  std::unique_ptr<dapl::SharedQueue> create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                         uint32_t segments, const Lane& lane,
                                                         SharedQueueEvents& events) override {
    return std::make_unique<SharedQueue>(*port_, Domain::of(domain), depth, segments, lane, events);
  }

  std::unique_ptr<dapl::QueuePair> create_queue_pair(const QueuePairSpec& spec, const Lane& lane,
                                                     QueuePairEvents& events) override {
    // A queue pair needs a completion queue even for a direction that it never uses.
    if ((spec.request_queue == nullptr || spec.receive_queue == nullptr) && !setting_.idle_cq)
      setting_.idle_cq = {ibv_create_cq(port_->context(), 1, nullptr, nullptr, 0), "ibv_create_cq"};
    return std::make_unique<DeviceQueuePair>(setting_, spec, lane, events);
  }

 private:
  unsigned region_access(Privileges privileges) const {
    unsigned access = remote_access(privileges) & setting_.remote_access;
    const bool written = (privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0;
    // Verbs allow no remote change to memory that is not locally writable.
    if (written || (access & ~IBV_ACCESS_REMOTE_READ) != 0) access |= IBV_ACCESS_LOCAL_WRITE;
    // On iWARP the data of a read arrives as a remote write.
    if (written && port_->is_iwarp()) access |= IBV_ACCESS_REMOTE_WRITE;
    if (info_.limits.max_rmrs > 0) access |= IBV_ACCESS_MW_BIND;
    return access;
  }

  const Lane& control_;
  std::unique_ptr<Port> port_;
  DeviceInfo info_;
  AsyncEvents async_events_;
  QueuePairSetting setting_;
};

}  // namespace

std::unique_ptr<Device> open_device(const BackendContext& context, std::unique_ptr<Port> port,
                                    const PortChoices& choices) {
  const Probe probed = probe(*port, choices);
  return std::make_unique<OpenDevice>(context, std::move(port), choices, probed);
}

}  // namespace dapl::verbs
