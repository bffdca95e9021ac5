#pragma once

#include "openib_ucm/connection.h"

namespace dapl::ucm {

// The side that has been asked: it waits for the consumer, replies, and waits for the confirmation.
class PassiveConnection final : public UdConnection, public IncomingConnection {
 public:
  PassiveConnection(const ManagerState& manager, Exchange& exchange, const Message& request) noexcept;

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  void established_by_data() noexcept override;

 private:
  void ready() noexcept override;
  std::string awaited() const override { return "waiting for the requester to confirm" + attempt(); }
};

}  // namespace dapl::ucm
