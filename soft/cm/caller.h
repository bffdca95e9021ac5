#pragma once

#include "soft/cm/handshake.h"

namespace dapl::soft {

class Caller;

// Owns a Caller until its request has come.
class CallerOwner {
 public:
  virtual void requested(Caller& caller, const Address& peer, PrivateData data) noexcept = 0;
  virtual void drop(Caller& caller) noexcept = 0;

 protected:
  ~CallerOwner() = default;
};

// The passive side of a connection.
class Caller final : public Handshake {
 public:
  Caller(Adapter& adapter, CallerOwner& owner, Descriptor socket, bool local, uint16_t port);

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  std::string stage() const override { return "waiting for the peer to confirm the accept"; }

 private:
  enum class State { Arriving, Requested, Accepted, Gone };

  void take_request(const Greeting& request);
  void greeted(const Greeting& greeting) override;
  void abandon(Ending ending, const char* cause) noexcept override;
  void met_other_version(const char* cause) noexcept override;

  CallerOwner& owner_;  // only while Arriving
  State state_ = State::Arriving;
  Timer deadline_;
};

}  // namespace dapl::soft
