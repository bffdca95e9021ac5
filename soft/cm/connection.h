#pragma once

#include <optional>

#include "soft/cm/manager_state.h"
#include "soft/cm/message.h"
#include "soft/device/queue_pair.h"

namespace dapl::soft {

// What the two sides of a connection have in common: a socket, the messages on it, and the channel that they
// lead to. Once established, the queue pair has the socket and the core destroys this. Guarded by the
// control lock.
class SoftConnection : public virtual Connection {
 public:
  uint16_t local_port() const noexcept override { return local_port_; }
  uint16_t remote_port() const noexcept override { return peer_.port(); }
  ProcessIdentity peer_process() const noexcept override { return peer_process_; }
  const Address& peer() const { return peer_; }

 protected:
  explicit SoftConnection(ManagerState& manager);

  // A whole message has come. May throw.
  virtual void received(const CmMessage& message) = 0;
  // The handshake cannot go on. These three may destroy this object.
  virtual void abandon(Ending ending, const char* cause) noexcept = 0;
  virtual void closed_by_peer();
  virtual void met_other_version(const char* cause) noexcept { abandon(Ending::NonPeerRejected, cause); }
  // Called when the socket is ready.
  virtual void proceed();
  // Called some time after back_off(), or after send_with_rings() has returned Later.
  virtual void try_again() = 0;

  void back_off() noexcept { retry_.start(back_off_.next_delay()); }

  void adopt(const LocalEnd& local);
  CmMessage introduction(CmMessage::Kind kind, PrivateData data) const;
  // The descriptors that came with the last message. Throws unless there are `count`.
  std::vector<Descriptor> take_files(size_t count);
  // Throws if the descriptors cannot be passed, now or later.
  enum class Sent { Yes, Later, PeerHasGone };
  Sent send_with_rings(CmMessage message, std::initializer_list<int> files);
  void give_up_rings(const std::exception& error) noexcept;
  // Gives the channel to the queue pair.
  void establish(PrivateData data);
  void close_socket() noexcept;
  void trace(const char* state) const noexcept;

  ManagerState& manager_;
  AdapterState& adapter_;
  Descriptor socket_;
  bool local_ = false;  // a Unix socket
  Address peer_;
  ProcessIdentity peer_process_;
  uint16_t local_port_ = 0;
  std::optional<RingChannel::Memory> rings_;
  Watch watch_;
  ConnectionEvents* events_ = nullptr;

 private:
  // Runs a step, and abandons the handshake if that throws.
  void guarded(void (SoftConnection::*step)()) noexcept;
  Diagnosis note_path(bool has_rings) const;
  void warn_of_tcp(const char* cause) const noexcept;

  CmMessageReader reader_;
  SoftQueuePair* queue_pair_ = nullptr;
  Timer retry_;
  BackOff back_off_;
  DescriptorBacklog::Entry backlog_entry_;
};

}  // namespace dapl::soft
