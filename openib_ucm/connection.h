// Joins one exchange of the state machine to the core's endpoint and its queue pair.
#pragma once

#include "openib/handshake/handshake.h"
#include "openib_ucm/machine.h"

namespace dapl::ucm {

class Connection final : public handshake::Handshake, private Party {
 public:
  Connection(Loop& loop, const handshake::Fabric& fabric, Machine& machine)
      : Handshake(loop, fabric), machine_(machine) {}
  ~Connection() override { release(); }

  // Without a path, the peer is on another kind of network.
  void connect(const Station& peer, const std::optional<handshake::Path>& path, DAT_CONN_QUAL qualifier,
               const LocalEnd& local, PrivateData data);
  void adopt(Exchange& exchange, const Message& request) noexcept;

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  void established_by_data() noexcept override;

 private:
  void ready() noexcept override;
  void fail(Ending ending, const char* cause) noexcept override;
  std::string awaited() const override;

  void replied(const Message& reply) noexcept override;
  void established(handshake::Bytes reply_data) noexcept override;
  void rejected(const Message& reject) noexcept override;
  void ended(End end) noexcept override;

  void release() noexcept;

  Machine& machine_;
  Exchange* exchange_ = nullptr;
  bool passive_ = false;
  handshake::MessageData data_;  // of the connect or the accept, until it can be sent
};

}  // namespace dapl::ucm
