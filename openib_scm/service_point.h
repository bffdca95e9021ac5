// A listening socket, and the connections whose request has not yet arrived.
#pragma once

#include "openib_scm/incoming.h"

namespace dapl::scm {

class ServicePoint final : public Listener, private Reception {
 public:
  static constexpr size_t kMostWaiting = 256;

  ServicePoint(const Site& site, Descriptor socket, const Address& address, ListenerEvents& events);
  ~ServicePoint() override;

 private:
  void admit(Descriptor socket);
  void evict() noexcept;
  std::unique_ptr<Incoming> remove(Incoming& incoming) noexcept;
  void adjust() noexcept;
  Clock::time_point eviction_time() const;

  void arrived(Incoming& incoming, const handshake::Message& request) noexcept override;
  void turned_away(Incoming& incoming, handshake::Verdict verdict,
                   const handshake::Message& message) noexcept override;

  const Site& site_;
  Address address_;
  ListenerEvents& events_;
  List<Incoming> waiting_;  // owned, the oldest first
  size_t waiting_count_ = 0;
  bool warned_ = false;
  Timer eviction_;
  Acceptor acceptor_;
};

}  // namespace dapl::scm
