#pragma once

#include "openib/cm/connection.h"

namespace dapl::cm {

// Sends the provider's reject for a request.
void refuse(rdma_cm_id* request) noexcept;

// The side that has been asked: it waits for the consumer, replies, and waits for the confirmation.
class PassiveConnection final : public CmaConnection, public IncomingConnection {
 public:
  // Takes the event's identifier.
  PassiveConnection(const ManagerState& manager, Event& request) noexcept;
  ~PassiveConnection() override;

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  void established_by_data() noexcept override;

 private:
  void handle(Event& event) noexcept override;
  void answer(PrivateData data) override;
  void fail(const Error& error) noexcept override;
  void end_unconfirmed() noexcept;
  std::string awaited() const override { return "waiting for the peer to confirm the accept"; }

  // The depths that the request asks of us and allows us.
  uint8_t peers_reads_in_;
  uint8_t peers_reads_out_;
  bool answered_ = false;  // by an accept or a reject
  Timer notify_;
  Timer deadline_;  // for the peer to confirm the accept
};

}  // namespace dapl::cm
