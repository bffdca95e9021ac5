#pragma once

#include "dapl/endpoint/endpoint.h"
#include "dapl/endpoint/peer.h"

namespace dapl {

// A connection request (CR), from its arrival until the consumer answers or hands it off.
class ConnectionRequest final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CR;

  explicit ConnectionRequest(Adapter& adapter) : Object(adapter, kType, this) {}
  ~ConnectionRequest() override;

  // `endpoint` is the reserved or provider-made one that it must be accepted on, if any.
  void take(PendingRequest& request, Endpoint* endpoint) noexcept;

  void query(DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* parameters);
  void accept(DAT_EP_HANDLE endpoint, DAT_COUNT data_size, DAT_PVOID data);
  void reject(DAT_COUNT data_size, DAT_PVOID data);
  void handoff(DAT_CONN_QUAL qualifier);

 private:
  PendingRequest request_;
  Endpoint* endpoint_ = nullptr;  // its state keeps the consumer from freeing it
};

// The event that announces a request. If its EVD goes before it is read, nobody could answer the request any
// more, so it is refused.
class RequestEvent final : public NonDtoEvent {
 public:
  explicit RequestEvent(Adapter& adapter) : adapter_(adapter) {}
  void discard() noexcept override;

 private:
  Adapter& adapter_;
};

}  // namespace dapl
