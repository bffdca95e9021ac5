#pragma once

#include "soft/cm/handshake.h"

namespace dapl::soft {

// The active side. It tries the Unix socket first, and TCP if this user has no listener on it.
class Attempt final : public Handshake {
 public:
  Attempt(Adapter& adapter, const Address& peer, const LocalEnd& local, PrivateData data);

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData /*data*/) noexcept override {}
  std::string stage() const override;

 private:
  void dial();
  bool dial_locally();
  void dial_tcp();
  void finish_tcp_connect();
  void connect_failed(int error) noexcept;

  void proceed() override;
  void greeted(const Greeting& greeting) override;
  void abandon(Ending ending, const char* cause) noexcept override;

  std::vector<std::byte> data_;
  bool requested_ = false;
  std::optional<Mapping> memory_;  // until the accept
  Timer redial_;
};

}  // namespace dapl::soft
