#pragma once

#include "openib/handshake/fabric_connection.h"
#include "openib_ucm/manager.h"

namespace dapl::ucm {

// What both sides of a UD CM connection do alike: it joins one exchange of the state machine to the core's
// endpoint and its queue pair. Guarded by the control lock.
class UdConnection : public handshake::FabricConnection, protected ExchangeOwner {
 public:
  ~UdConnection() override { release(); }

 protected:
  // `withdrawn` says what it means on this side when the peer gives up during the handshake.
  UdConnection(const ManagerState& manager, const char* withdrawn)
      : FabricConnection(manager.loop, manager.fabric), manager_(manager), withdrawn_(withdrawn) {}

  void fail(Ending ending, const char* cause) noexcept override;
  // On RoCE the data takes the path that the handshake has shown to work.
  handshake::Terms along_handshake_path(handshake::Terms terms) const;
  std::string attempt() const;

  const ManagerState& manager_;
  Exchange* exchange_ = nullptr;
  handshake::MessageData data_;  // of the connect or the accept, until it can be sent

 private:
  void established(handshake::Bytes reply_data) noexcept override;
  void ended(End end) noexcept override;
  void release() noexcept;

  const char* withdrawn_;
};

}  // namespace dapl::ucm
