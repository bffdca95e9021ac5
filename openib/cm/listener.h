#pragma once

#include "openib/cm/manager.h"

namespace dapl::cm {

// An identifier that listens on one port of the adapter's address.
class CmaListener final : public Listener, private IdEvents {
 public:
  CmaListener(const ManagerState& manager, ListenerEvents& events)
      : manager_(manager), events_(events), id_(manager.channel.create_id(this)) {}
  ~CmaListener() override;

  // False if the port is taken or reserved.
  bool listen(uint16_t port);

 private:
  void handle(Event& event) noexcept override;

  const ManagerState& manager_;
  ListenerEvents& events_;
  OwnedId id_;
  bool listening_ = false;
};

}  // namespace dapl::cm
