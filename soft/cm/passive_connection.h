#pragma once

#include "soft/cm/connection.h"

namespace dapl::soft {

class PassiveConnection;

// For the listener, which owns a PassiveConnection until one of these. Both may destroy the connection.
class RequestEvents {
 public:
  virtual void arrived(PassiveConnection& connection, PrivateData data) noexcept = 0;
  // It is not `serious` if the client only went away, or was never meant for us.
  virtual void turned_away(PassiveConnection& connection, const char* cause, bool serious) noexcept = 0;

 protected:
  ~RequestEvents() = default;
};

// The side that accepts. It waits for the confirmation without a deadline, because the peer may be suspended:
// the socket tells when the peer or its host has gone.
class PassiveConnection final : public SoftConnection, public IncomingConnection, public ListHook<> {
 public:
  PassiveConnection(ManagerState& manager, RequestEvents& listener, Descriptor socket, bool local,
                    uint16_t port);

  Clock::time_point since() const { return since_; }

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  std::string stage() const override { return "waiting for the peer to confirm the accept"; }

 private:
  enum class State { Arriving, Requested, Accepting, Accepted, Gone };

  void take_request(const CmMessage& request);
  void send_accept();
  Sent offer_rings(const CmMessage& accept);
  void try_again() override { send_accept(); }
  void received(const CmMessage& message) override;
  void abandon(Ending ending, const char* cause) noexcept override;
  void met_other_version(const char* cause) noexcept override;

  RequestEvents& listener_;  // only while Arriving
  State state_ = State::Arriving;
  const Clock::time_point since_ = Clock::now();
  std::vector<std::byte> data_;  // of the accept
};

}  // namespace dapl::soft
