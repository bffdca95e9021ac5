#pragma once

#include "openib_scm/passive_connection.h"

namespace dapl::scm {

// A listening socket, and the connections whose request has not yet arrived. Guarded by the control lock.
class SocketListener final : public Listener, private RequestEvents {
 public:
  static constexpr size_t kMostWaiting = 256;

  SocketListener(const ManagerState& manager, Descriptor socket, const Address& address,
                 ListenerEvents& events);
  ~SocketListener() override;

 private:
  void admit(Descriptor socket);
  void evict() noexcept;
  std::unique_ptr<PassiveConnection> remove(PassiveConnection& connection) noexcept;
  void adjust() noexcept;
  Clock::time_point eviction_time() const;

  void arrived(PassiveConnection& connection, const handshake::Message& request) noexcept override;
  void turned_away(PassiveConnection& connection, handshake::Verdict verdict,
                   const handshake::Message& message) noexcept override;

  const ManagerState& manager_;
  Address address_;
  ListenerEvents& events_;
  List<PassiveConnection> waiting_;  // owned, the oldest first
  size_t waiting_count_ = 0;
  bool warned_ = false;
  Timer eviction_;
  Acceptor acceptor_;
};

}  // namespace dapl::scm
