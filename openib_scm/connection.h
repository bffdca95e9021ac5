#pragma once

#include "openib/handshake/fabric_connection.h"
#include "openib_scm/manager.h"
#include "openib_scm/message_socket.h"

namespace dapl::scm {

// What both sides of a socket CM connection do alike. The socket stays open, so that its end tells of the
// peer's. Guarded by the control lock.
class SocketConnection : public handshake::FabricConnection {
 public:
  ~SocketConnection() override;

  uint16_t local_port() const noexcept override { return ntohs(local_address_.sin_port); }
  uint16_t remote_port() const noexcept override { return peer_.port(); }

 protected:
  explicit SocketConnection(const ManagerState& manager);

  // Until the connection is established.
  virtual void on_socket() noexcept = 0;
  virtual void on_timer() noexcept = 0;

  // Sends `confirmation` unless it is 0, but only after the core has heard: the peer's data must not find an
  // endpoint that is still connecting.
  void establish(PrivateData data, uint32_t confirmation = 0) noexcept;
  void fail(Ending ending, const char* cause) noexcept override;
  void close() noexcept;
  // Whether the socket has failed other than by the peer's closing it, and the words for that.
  bool host_is_lost() const noexcept;
  ErrorText describe_loss() const noexcept;

  const ManagerState& manager_;
  MessageSocket socket_;
  Timer timer_;
  sockaddr_in local_address_{};
  Address peer_;

 private:
  void on_established_socket() noexcept;

  bool established_ = false;
};

}  // namespace dapl::scm
