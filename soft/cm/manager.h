#pragma once

#include "soft/adapter.h"

namespace dapl::soft {

class Manager final : public ConnectionManager {
 public:
  explicit Manager(Adapter& adapter);

  const ManagerInfo& info() const override { return info_; }
  void start() override {}
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) override;
  std::unique_ptr<Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier, const LocalEnd& local,
                                      PrivateData data) override;

 private:
  Adapter& adapter_;
  ManagerInfo info_;
};

}  // namespace dapl::soft
