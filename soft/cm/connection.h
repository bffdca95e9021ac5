#pragma once

#include <optional>

#include "soft/adapter_state.h"
#include "soft/cm/greeting.h"
#include "soft/queue_pair.h"

namespace dapl::soft {

// What the two sides of a connection have in common: a socket, the greetings on it, and the channel that they
// lead to. Once established, the queue pair has the socket and the core destroys this. Guarded by the
// control lock.
class SoftConnection : public virtual Connection {
 public:
  uint16_t local_port() const noexcept override { return local_port_; }
  uint16_t remote_port() const noexcept override { return peer_.port(); }
  const Address& peer() const { return peer_; }

 protected:
  explicit SoftConnection(AdapterState& adapter);

  // A whole greeting has come. May throw.
  virtual void greeted(const Greeting& greeting) = 0;
  // The handshake cannot go on. These three may destroy this object.
  virtual void abandon(Ending ending, const char* cause) noexcept = 0;
  virtual void closed_by_peer();
  virtual void met_other_version(const char* cause) noexcept { abandon(Ending::NonPeerRejected, cause); }
  // Called when the socket is ready.
  virtual void proceed();
  // Called some time after either of the next two.
  virtual void try_again() = 0;

  void back_off() noexcept { retry_.start(back_off_.next_delay()); }
  // The kernel has refused to pass descriptors.
  void wait_to_pass_descriptors() noexcept { adapter_.descriptor_backlog.add(backlog_entry_); }

  void adopt(const LocalEnd& local);
  Greeting introduction(Greeting::Kind kind, PrivateData data) const;
  // Notes what the peer's Request or Accept says of the peer.
  void note_introduction(const Greeting& greeting);
  // The descriptors that came with the last greeting. Throws unless there are `count`.
  std::vector<Descriptor> take_files(size_t count);
  void prepare_rings(RingChannel::Role role, Mapping memory, const Descriptor& peer_pollers);
  // Gives the channel to the queue pair.
  void establish(PrivateData data);
  void hang_up() noexcept;
  void trace(const char* state) const noexcept;

  AdapterState& adapter_;
  Descriptor socket_;
  bool local_ = false;  // a Unix socket
  Address peer_;
  uint16_t local_port_ = 0;
  Watch watch_;
  ConnectionEvents* events_ = nullptr;

 private:
  // Runs a step, and abandons the handshake if that throws.
  void guarded(void (SoftConnection::*step)()) noexcept;
  Diagnosis note_path() const;

  GreetingReader reader_;
  SoftQueuePair* queue_pair_ = nullptr;
  uint32_t peer_revision_ = 0;
  ReadInvitation invitation_{};
  std::unique_ptr<RingChannel> rings_;  // until established
  pid_t peer_process_ = 0;
  const char* copy_refusal_ = nullptr;  // why the rings do all the work
  Timer retry_;
  BackOff back_off_;
  DescriptorBacklog::Entry backlog_entry_;
};

}  // namespace dapl::soft
