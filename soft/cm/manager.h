#pragma once

#include "soft/cm/manager_state.h"

namespace dapl::soft {

// The software provider's connection manager: it makes listeners and active connections.
class SoftManager final : public ConnectionManager {
 public:
  explicit SoftManager(AdapterState& adapter);

  const ManagerInfo& info() const override { return info_; }
  void start() override {}
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override;
  Address parse_address(const sockaddr& address) const override;
  std::unique_ptr<Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier, const LocalEnd& local,
                                      PrivateData data) override;

 private:
  ManagerState state_;
  ManagerInfo info_;
};

}  // namespace dapl::soft
