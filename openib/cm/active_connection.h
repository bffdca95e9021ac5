#pragma once

#include "dapl/base/descriptor.h"
#include "openib/cm/connection.h"

namespace dapl::cm {

// The side that connects: it resolves the address and the route, sends the request, and confirms the reply.
class ActiveConnection final : public CmaConnection {
 public:
  ActiveConnection(const ManagerState& manager, const Address& peer, const LocalEnd& local, PrivateData data);

 private:
  void handle(Event& event) noexcept override;
  void advance(const Event& event);
  void resolve_address();
  void resolve_route();
  void probe_peer();
  void probe_ended() noexcept;
  void probe_failed(int error) noexcept;
  void request();
  void answer(PrivateData data) override;
  void fail(const Error& error) noexcept override { end(Ending::Broken, cause_of(error).data()); }
  std::string awaited() const override;
  bool may_retry(const Event& event, const Resolution& resolution) noexcept;
  void rejected(const Event& event) noexcept;
  void found_no_listener() noexcept;
  void unreachable(const char* step, int error) noexcept;

  Address peer_;
  std::array<std::byte, kConnectDataLimit> data_;
  size_t data_size_;
  uint32_t attempt_ = 1;  // at the present step
  Descriptor probe_;
  std::optional<Watch> probe_watch_;
};

}  // namespace dapl::cm
