#pragma once

#include "soft/device/adapter_state.h"

namespace dapl::soft {

// The software provider's device: it makes the objects of memory/ and of this folder.
class SoftDevice final : public Device {
 public:
  explicit SoftDevice(const BackendContext& context);

  AdapterState& adapter() { return adapter_; }

  const DeviceInfo& info() const override { return info_; }
  const char* port_status() const noexcept override {
    return adapter_.interface.state() == Interface::State::Up ? "ACTIVE" : "DOWN";
  }
  void start() override {}
  std::unique_ptr<ProtectionDomain> create_domain() override;
  std::unique_ptr<MemoryRegion> register_memory(ProtectionDomain& domain, void* address, size_t length,
                                                Privileges privileges) override;
  std::unique_ptr<MemoryWindow> create_window(ProtectionDomain& domain, WindowScope scope) override;
  std::unique_ptr<CompletionQueue> create_completion_queue(uint32_t expected_depth, const Lane& lane,
                                                           CompletionQueueEvents& events) override;
  std::unique_ptr<SharedQueue> create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                   uint32_t segments, const Lane& lane,
                                                   SharedQueueEvents& events) override;
  std::unique_ptr<QueuePair> create_queue_pair(const QueuePairSpec& spec, const Lane& lane,
                                               QueuePairEvents& events) override;

 private:
  // For zones and queue pairs; never 0.
  uint32_t next_number() { return last_number_ = last_number_ % UINT32_MAX + 1; }

  AdapterState adapter_;
  DeviceInfo info_;
  uint32_t last_number_ = 0;
};

}  // namespace dapl::soft
