#pragma once

#include "openib_ucm/connection.h"

namespace dapl::ucm {

// The side that connects: it sends the request once the next hop is known, and confirms the reply.
class ActiveConnection final : public UdConnection {
 public:
  ActiveConnection(const ManagerState& manager, const UdAddress& peer, DAT_CONN_QUAL qualifier,
                   const LocalEnd& local, PrivateData data);

 private:
  void ready() noexcept override { manager_.machine.confirm(*exchange_); }
  std::string awaited() const override { return "waiting for the reply" + attempt(); }
  void replied(const Message& reply) noexcept override;
  void rejected(const Message& reject) noexcept override;

  handshake::Gid proposal_;
};

}  // namespace dapl::ucm
