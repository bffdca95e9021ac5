#include "openib/verbs/device.h"

#include "openib/verbs/async_events.h"
#include "openib/verbs/description.h"
#include "openib/verbs/device_queue_pair.h"

namespace dapl::verbs {
namespace {

class OpenDevice final : public Device, private CompletionQueueEvents {
 public:
  OpenDevice(const BackendContext& context, std::unique_ptr<Port> port, const PortChoices& choices,
             const Probe& probed)
      : lock_(context.loop.lock()),
        port_(std::move(port)),
        info_(describe(*port_, choices, probed)),
        setting_{.port = *port_,
                 .lock = lock_,
                 .choices = choices,
                 .remote_access = remote_access(
                     DAT_MEM_PRIV_ALL_FLAG | (info_.atomics ? Privileges{DAT_IB_MEM_PRIV_REMOTE_ATOMIC} : 0)),
                 .inline_size = probed.inline_size},
        async_events_(*port_, context.loop, context.events) {}

  const Port& port() const override { return *port_; }
  const DeviceInfo& info() const override { return info_; }
  void start() override { async_events_.start(); }
  void read_port_counters(AdapterCounters& totals) const override { read_counters(*port_, totals); }

  std::unique_ptr<ProtectionDomain> create_domain() override {
    return std::make_unique<Domain>(port_->context());
  }

  std::unique_ptr<MemoryRegion> register_memory(ProtectionDomain& domain, void* address, size_t length,
                                                Privileges privileges) override {
    return std::make_unique<Region>(lock_, Domain::of(domain), address, length, region_access(privileges));
  }

  std::unique_ptr<MemoryWindow> create_window(ProtectionDomain& domain, WindowScope scope) override {
    return std::make_unique<Window>(Domain::of(domain), scope);
  }

  std::unique_ptr<dapl::CompletionQueue> create_completion_queue(uint32_t expected_depth,
                                                                 CompletionQueueEvents& events) override {
    return std::make_unique<CompletionQueue>(*port_, expected_depth, events);
  }

  std::unique_ptr<dapl::SharedQueue> create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                         uint32_t segments,
                                                         SharedQueueEvents& events) override {
    return std::make_unique<SharedQueue>(*port_, Domain::of(domain), depth, segments, events);
  }

  std::unique_ptr<dapl::QueuePair> create_queue_pair(const QueuePairSpec& spec,
                                                     QueuePairEvents& events) override {
    QueuePairSpec complete = spec;
    if (complete.request_queue == nullptr) complete.request_queue = &idle_queue();
    if (complete.receive_queue == nullptr) complete.receive_queue = &idle_queue();
    return std::make_unique<DeviceQueuePair>(setting_, complete, events);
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

  // A queue pair needs a completion queue even for a direction that it never uses.
  CompletionQueue& idle_queue() {
    if (!idle_queue_) idle_queue_.emplace(*port_, 0, static_cast<CompletionQueueEvents&>(*this));
    return *idle_queue_;
  }
  void overrun() noexcept override {}  // of the idle queue, where nothing is lost

  AdapterLock& lock_;
  std::unique_ptr<Port> port_;
  DeviceInfo info_;
  QueuePairSetting setting_;
  std::optional<CompletionQueue> idle_queue_;
  AsyncEvents async_events_;
};

}  // namespace

std::unique_ptr<Device> open_device(const BackendContext& context, std::unique_ptr<Port> port,
                                    const PortChoices& choices) {
  const Probe probed = probe(*port);
  return std::make_unique<OpenDevice>(context, std::move(port), choices, probed);
}

}  // namespace dapl::verbs
