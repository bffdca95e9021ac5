#pragma once

#include "soft/cm/connection.h"

namespace dapl::soft {

// The side that connects. It tries the Unix socket first, and TCP if this user has no listener on that.
class ActiveConnection final : public SoftConnection {
 public:
  ActiveConnection(ManagerState& manager, const Address& peer, const LocalEnd& local, PrivateData data);

  std::string stage() const override;

 private:
  enum class State { Connecting, Requested, Confirming };

  void connect();
  bool connect_unix();
  void connect_tcp();
  void finish_tcp_connect();
  void note_request_sent();
  void connect_failed(int error) noexcept;
  void confirm();

  void proceed() override;
  void try_again() override;
  void received(const CmMessage& message) override;
  void closed_by_peer() override;
  void abandon(Ending ending, const char* cause) noexcept override;

  State state_ = State::Connecting;
  std::vector<std::byte> data_;  // ours, and from the accept on the peer's
  Clock::time_point started_;
  bool request_was_late_ = false;  // so the listener may have taken us for a client that sends nothing
};

}  // namespace dapl::soft
