#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "openib/handshake/fabric.h"
#include "openib/verbs/address_handle.h"
#include "openib/verbs/private_pages.h"

namespace dapl::ucm {

// The one datagram queue pair through which an adapter's handshakes pass. Guarded by the control lock.
class UdQueue {
 public:
  using SharedHandle = std::shared_ptr<const verbs::AddressHandle>;

  // `deliver` runs on the event thread. `disturbed` says that a send has failed, so a handle may be stale.
  UdQueue(Loop& loop, const handshake::Fabric& fabric, DeviceEvents& events, uint32_t size,
          std::function<void(handshake::Bytes)> deliver, std::function<void()> disturbed);
  // Gives the device a moment to send what it holds. Waits for no peer.
  ~UdQueue();

  uint32_t qpn() const { return queue_pair_->qp_num; }
  ibv_pd* domain() const { return domain_.get(); }

  // May lose the message, as the network may. Keeps the handle until the device is done with it.
  void send(const SharedHandle& handle, const handshake::Message& message) noexcept;

 private:
  static constexpr size_t kRouteHeaderSize = 40;
  static constexpr uint32_t kSendDepth = 128;

  struct Slot {
    std::array<std::byte, kRouteHeaderSize + handshake::kMaxDatagramSize> bytes;
  };

  struct QueuedMessage {
    SharedHandle handle;
    handshake::Message message;
  };

  void create_queue_pair();
  void open();
  void note_failure(const char* cause) noexcept;
  void recover() noexcept;
  void post_receive(size_t slot) noexcept;
  void post_send(const SharedHandle& handle, const handshake::Message& message) noexcept;
  void reap_sends() noexcept;
  void await_sends() noexcept;
  ibv_cq* take_notification() noexcept;
  void on_notification() noexcept;
  void receive_some() noexcept;
  ibv_sge segment(size_t slot, size_t size) const;
  uint64_t sends_outstanding() const { return sends_posted_ - sends_done_; }
  bool has_room() const { return !failed_ && sends_outstanding() < kSendDepth; }

  const handshake::Fabric& fabric_;
  DeviceEvents& events_;
  std::function<void(handshake::Bytes)> deliver_;
  std::function<void()> disturbed_;
  uint32_t receive_depth_;
  verbs::PrivatePages memory_;
  std::span<Slot> slots_;  // kSendDepth for sending, in a ring, then those for receiving
  verbs::OwnedPd domain_;
  verbs::OwnedMr region_;
  verbs::OwnedChannel channel_;
  BorrowedDescriptor notifications_;
  verbs::OwnedCq sends_;
  verbs::OwnedCq receives_;
  std::array<SharedHandle, kSendDepth> handles_in_use_;
  std::deque<QueuedMessage> backlog_;
  verbs::OwnedQp queue_pair_;
  uint64_t sends_posted_ = 0;
  uint64_t sends_done_ = 0;
  bool failed_ = false;  // and recovery_ is running
  bool failure_logged_ = false;
  Watch watch_;
  Timer more_receives_;
  Timer recovery_;
};

}  // namespace dapl::ucm
