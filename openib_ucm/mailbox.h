// The one datagram queue pair through which an adapter's handshakes pass.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "openib/handshake/fabric.h"
#include "openib/verbs/address_handle.h"

namespace dapl::ucm {

// Guarded by the adapter's lock.
class Mailbox {
 public:
  using Route = std::shared_ptr<const verbs::AddressHandle>;

  // `deliver` runs on the event thread. `disturbed` says that a send has failed, so a route may be stale.
  Mailbox(Loop& loop, const handshake::Fabric& fabric, std::function<void(handshake::Bytes)> deliver,
          std::function<void()> disturbed);
  // Gives the device a moment to send what it holds. Waits for no peer.
  ~Mailbox();

  uint32_t qpn() const { return queue_pair_->qp_num; }
  ibv_pd* domain() const { return domain_.get(); }

  // May lose the message, as the network may. Keeps the route until the device is done with it.
  void send(const Route& route, const handshake::Message& message) noexcept;

 private:
  static constexpr size_t kRouteHeaderSize = 40;
  static constexpr uint32_t kSendDepth = 128;

  struct Slot {
    std::array<std::byte, kRouteHeaderSize + handshake::kMaxDatagramSize> bytes;
  };

  struct Letter {
    Route route;
    handshake::Message message;
  };

  void open();
  void note_failure(const char* cause) noexcept;
  void recover() noexcept;
  void post_receive(size_t slot) noexcept;
  void post_send(const Route& route, const handshake::Message& message) noexcept;
  void reap_sends() noexcept;
  void send_backlog() noexcept;
  void on_notification() noexcept;
  void receive_some() noexcept;
  ibv_sge segment(size_t slot, size_t size) const;
  uint64_t sends_outstanding() const { return sends_posted_ - sends_done_; }
  bool has_room() const { return !failed_ && sends_outstanding() < kSendDepth; }

  const handshake::Fabric& fabric_;
  std::function<void(handshake::Bytes)> deliver_;
  std::function<void()> disturbed_;
  uint32_t receive_depth_;
  std::vector<Slot> slots_;  // kSendDepth for sending, in a ring, then those for receiving
  verbs::OwnedPd domain_;
  verbs::OwnedMr region_;
  verbs::OwnedChannel channel_;
  BorrowedDescriptor notifications_;
  verbs::OwnedCq sends_;
  verbs::OwnedCq receives_;
  std::array<Route, kSendDepth> routes_in_use_;
  std::deque<Letter> backlog_;
  verbs::OwnedQp queue_pair_;
  uint64_t sends_posted_ = 0;
  uint64_t sends_done_ = 0;
  bool failed_ = false;  // and recovery_ is running
  bool failure_logged_ = false;
  Watch watch_;
  Timer more_receives_;
  Timer more_sends_;
  Timer recovery_;
};

}  // namespace dapl::ucm
