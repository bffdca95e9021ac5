#pragma once

#include <memory>
#include <unordered_map>

#include "dapl/endpoint/peer.h"
#include "dapl/object/object.h"

namespace dapl {

class Endpoint;

// An address handle that a consumer holds. Any datagram endpoint of the adapter may send through it.
struct Route : ListHook<> {
  std::unique_ptr<AddressHandle> handle;
};

// The peers of a datagram (UD) endpoint. Its connects and accepts only exchange addresses, any number at
// once. Each leaves an address handle and the peer's private data, which the consumer frees one by one.
class Datagrams {
 public:
  explicit Datagrams(Endpoint& endpoint);
  ~Datagrams();
  Datagrams(const Datagrams&) = delete;
  Datagrams& operator=(const Datagrams&) = delete;

  void connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data);
  void accept(PendingRequest& request, PrivateData data);

  // Whether a connect or an accept still awaits its outcome.
  bool resolving() const;

  void free_exchange(DAT_CONTEXT context);
  void free_route(const DAT_IB_ADDR_HANDLE* handle);
  // Null if it is unknown or freed.
  static const AddressHandle* find_route(Adapter& adapter, const DAT_IB_ADDR_HANDLE* handle) noexcept;

 private:
  class Exchange;

  template <class Begin>
  void begin_exchange(const Address& peer, Begin begin);
  DAT_IB_ADDR_HANDLE keep_route(DatagramPeer peer, const Address& address);

  Endpoint& endpoint_;
  std::unordered_map<uint64_t, std::unique_ptr<Exchange>> exchanges_;
  uint64_t last_exchange_ = 0;
  List<Route> routes_;  // owned
};

}  // namespace dapl
