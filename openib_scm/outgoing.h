// The active side: connect, send the request, read the reply, confirm.
#pragma once

#include "openib_scm/connection.h"

namespace dapl::scm {

class Outgoing final : public Connection {
 public:
  // Throws if no socket can be had.
  Outgoing(const Site& site, const Address& peer, const LocalEnd& local, PrivateData data);

  void accept(const LocalEnd& /*local*/, PrivateData /*data*/) override {
    throw Error(failure(DAT_INVALID_STATE));
  }
  void reject(PrivateData /*data*/) noexcept override {}

 private:
  enum class State : uint8_t { Pausing, Dialling, Requested, Confirming };

  void dial();
  void send_request();
  void read_reply();
  void redial(int error) noexcept;

  void on_socket() noexcept override;
  void on_timer() noexcept override;
  void ready() noexcept override;
  std::string awaited() const override;

  State state_ = State::Dialling;
  uint8_t attempts_ = 0;
  uint16_t peer_version_ = 0;
  handshake::MessageData data_;  // of the request, then of the reply
};

}  // namespace dapl::scm
