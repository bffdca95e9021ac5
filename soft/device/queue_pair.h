// The software device's queue pairs and completion queues, as the core sees them.
#pragma once

#include <memory>

#include "soft/device/adapter_state.h"
#include "soft/device/shared_queue.h"
#include "soft/poll/poll_group.h"

namespace dapl::soft {

// Completions are reported as they happen, so all that a queue does is lend its caller to its group.
class SoftCompletionQueue final : public CompletionQueue, public PollGroup::Queue {
 public:
  Polled poll() noexcept override { return group != nullptr ? group->poll() : Polled::Drained; }
  void arm() noexcept override { set_armed(true); }
  void disarm() noexcept override { set_armed(false); }
  int descriptor() const noexcept override { return -1; }
  void acknowledge() noexcept override {}
  Clock::duration spin_time() const noexcept override {
    return group != nullptr ? group->spin_time() : Clock::duration{};
  }

 private:
  void set_armed(bool now) noexcept {
    if (group != nullptr) group->set_armed(*this, now);
    armed = now;
  }
};

// Owns a Transport and its channel, and tells its group's poller of each post. Guarded by the lane.
class SoftQueuePair final : public QueuePair, TransportOwner, StarvedQueuePair {
 public:
  // One of the two.
  struct Channel {
    std::unique_ptr<PolledRing> ring;
    std::unique_ptr<PolledSocket> socket;
  };

  SoftQueuePair(AdapterState& adapter, uint32_t number, const QueuePairSpec& spec, const Lane& lane,
                QueuePairEvents& events);
  ~SoftQueuePair() override;

  // For the connection manager, under the control lock.
  Channel make_channel(std::optional<RingChannel::Memory> rings, Descriptor socket);
  // Once. The end is reported to `connection`. `path` says all that does not change.
  void connect(Channel channel, const Diagnosis& path, ConnectionEvents& connection) noexcept;

  DAT_RETURN receive(Segments segments) noexcept override;
  DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept override;
  DAT_RETURN post(const Request& request) noexcept override;
  DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept override;
  uint64_t bytes_moved() const noexcept override;
  Diagnosis diagnose() noexcept override;
  void halt() noexcept override;
  void move_to_error() noexcept override;

 private:
  bool running() const { return ring_ != nullptr || socket_ != nullptr; }
  DAT_RETURN post_plain(const PlainRequest& request) noexcept;
  void post_plain_slow(const PlainRequest& request) noexcept;
  void resume_output() noexcept;
  void finish_bind() noexcept;

  void needs_shared_receive() noexcept override { shared_->add_starved(*this); }
  void key_removed() noexcept override { finish_bind_.schedule(); }
  void transport_stopped() noexcept override;
  void invite() noexcept override;

  // These point into `channel_` while it is in a poller.
  PolledRing* ring_ = nullptr;
  PolledSocket* socket_ = nullptr;
  Transport transport_;

  AdapterState& adapter_;
  const Lane& lane_;
  SoftSharedQueue* shared_;
  PollGroup::Member member_;
  bool halted_ = false;
  Channel channel_;
  Diagnosis path_;
  ConnectionEvents* connection_ = nullptr;
  Deferred finish_bind_;  // under the control lock
};

}  // namespace dapl::soft
