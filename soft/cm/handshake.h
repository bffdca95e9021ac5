#pragma once

#include <optional>

#include "soft/adapter.h"
#include "soft/cm/greeting.h"
#include "soft/queue_pair.h"
#include "soft/shm/ring_channel.h"

namespace dapl::soft {

// What the two sides of a connection have in common: a socket, the greetings on it, and the channel that
// they lead to.
class Handshake : public Connection {
 public:
  ~Handshake() override;

  uint16_t local_port() const noexcept override { return local_port_; }
  uint16_t remote_port() const noexcept override { return peer_.port(); }

 protected:
  explicit Handshake(Adapter& adapter);

  // A whole greeting has come. May throw.
  virtual void greeted(const Greeting& greeting) = 0;
  // The handshake cannot go on. May destroy this object.
  virtual void abandon(Ending ending, const char* cause) noexcept = 0;
  virtual void met_other_version(const char* cause) noexcept { abandon(Ending::NonPeerRejected, cause); }

  // Called when the socket is ready.
  virtual void proceed();
  // Runs a step, and abandons the handshake if that throws.
  template <class Step>
  void guarded(Step step) noexcept {
    try {
      step();
    } catch (const std::exception& error) {
      abandon(Ending::Broken, error.what());
    }
  }

  void adopt(const LocalEnd& local);
  Greeting introduction(Greeting::Kind kind, PrivateData data) const;
  // The descriptors that came with the last greeting. Throws unless there are `count`.
  std::vector<Descriptor> take_files(size_t count);
  void prepare_rings(RingChannel::Role role, Mapping memory, const Descriptor& peer_bells,
                     const CopyOffer& offer);
  // Gives the channel to the queue pair.
  void establish(PrivateData data);
  void hang_up() noexcept;

  Adapter& adapter_;
  Descriptor socket_;
  bool local_ = false;  // a Unix socket
  Address peer_;
  uint16_t local_port_ = 0;
  Watch watch_;
  ConnectionEvents* events_ = nullptr;

 private:
  void note_path() const;

  GreetingReader reader_;
  SoftQueuePair* queue_pair_ = nullptr;
  std::unique_ptr<RingChannel> rings_;  // until established
  const char* copy_refusal_ = nullptr;  // why the rings do all the work
  bool established_ = false;
};

}  // namespace dapl::soft
