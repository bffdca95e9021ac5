#pragma once

#include "openib_scm/connection.h"

namespace dapl::scm {

// The side that connects: it opens the socket, sends the request, reads the reply and confirms it.
class ActiveConnection final : public SocketConnection {
 public:
  // Throws if no socket can be had.
  ActiveConnection(const ManagerState& manager, const Address& peer, const LocalEnd& local, PrivateData data);

 private:
  enum class State : uint8_t { Connecting, Requested, Confirming };

  void connect();
  void send_request();
  void read_reply();
  void connect_failed(int error);

  void on_socket() noexcept override;
  void on_timer() noexcept override;
  void ready() noexcept override;
  std::string awaited() const override;

  State state_ = State::Connecting;
  uint8_t attempt_ = 1;
  handshake::Gid proposal_;
  uint16_t peer_version_ = 0;
  handshake::MessageData data_;  // of the request, then of the reply
};

}  // namespace dapl::scm
