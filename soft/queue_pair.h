// The software device's queue pairs and completion queues, as the core sees them.
#pragma once

#include "soft/adapter_state.h"

namespace dapl::soft {

// Completions are reported as they happen, so all that a queue does is lend its caller to its group.
class SoftCompletionQueue final : public CompletionQueue, public Progress::Queue {
 public:
  Polled poll() noexcept override { return progress != nullptr ? progress->poll() : Polled::Drained; }
  void arm() noexcept override { set_armed(true); }
  void disarm() noexcept override { set_armed(false); }
  int descriptor() const noexcept override { return -1; }
  void acknowledge() noexcept override {}
  Clock::duration spin_time() const noexcept override {
    return progress != nullptr ? progress->spin_time() : Clock::duration{};
  }

 private:
  void set_armed(bool now) noexcept {
    if (progress != nullptr) progress->set_armed(*this, now);
    armed = now;
  }
};

// Owns a Transport and its channel, and tells its group's Progress of each post. Guarded by the lane.
class SoftQueuePair final : public QueuePair, Progress::Member, public StarvedQueuePair {
 public:
  SoftQueuePair(AdapterState& adapter, uint32_t number, const QueuePairSpec& spec, const Lane& lane,
                QueuePairEvents& events);
  ~SoftQueuePair() override;

  // For the connection manager, under the control lock.
  uint32_t zone() const { return transport_.accessor().zone; }
  const Lane& lane() const { return lane_; }
  // Once, with one of the two. Frames move as soon as the lane is free; the end is reported to `connection`.
  // `path` has the first three fields filled in.
  void connect(std::unique_ptr<RingChannel> ring, std::unique_ptr<TcpChannel> tcp, const Diagnosis& path,
               ConnectionEvents& connection) noexcept;

  DAT_RETURN receive(Segments segments) noexcept override;
  DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept override;
  DAT_RETURN post(const Request& request) noexcept override;
  DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept override;
  uint64_t bytes_moved() const noexcept override;
  Diagnosis diagnose() noexcept override;
  void halt() noexcept override;
  void move_to_error() noexcept override;

 private:
  struct Channels {
    std::unique_ptr<RingChannel> ring;
    std::unique_ptr<TcpChannel> tcp;
  };

  void attach() noexcept;
  void channel_ended(const FrameChannel::End& end) noexcept override;
  void needs_receive() noexcept override;
  void receive_posted() noexcept override { progress().receive_posted(*this); }

  AdapterState& adapter_;
  const Lane& lane_;
  SharedReceives* shared_;
  bool halted_ = false;
  Channels channels_;

  // Written by connect(), and from then on the lane's.
  Channels arriving_;
  Diagnosis path_;
  ConnectionEvents* connection_ = nullptr;
  Deferred attach_;
};

}  // namespace dapl::soft
