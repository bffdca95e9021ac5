#pragma once

#include <array>
#include <memory>
#include <unordered_map>

#include "dapl/endpoint/peer.h"
#include "dapl/object/object.h"

namespace dapl {

class Endpoint;

// An address handle that a consumer holds. Any datagram endpoint of the adapter may send through it.
struct ResolvedPeer : ListHook<> {
  std::unique_ptr<AddressHandle> handle;
};

// The peers of a datagram (UD) endpoint. Its connects and accepts only exchange addresses, any number at
// once. Each leaves an address handle and the peer's private data, which the consumer frees one by one.
//
// Guarded by the control lock, but for find().
class Datagrams : public CacheAligned {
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
  void free_address_handle(const DAT_IB_ADDR_HANDLE* handle);
  // Under the lane. Null if it is unknown or freed.
  const AddressHandle* find(const DAT_IB_ADDR_HANDLE* handle) noexcept;

 private:
  class Exchange;

  template <class Begin>
  void begin_exchange(const Address& peer, Begin begin);
  DAT_IB_ADDR_HANDLE keep_peer(DatagramPeer peer, const Address& address);
  void empty_all_caches() noexcept;

  Endpoint& endpoint_;
  std::unordered_map<uint64_t, std::unique_ptr<Exchange>> exchanges_;
  uint64_t last_exchange_ = 0;
  List<ResolvedPeer> peers_;  // owned
  // Spares most sends the directory's mutex, which all threads share. Guarded by the lane.
  std::array<const AddressHandle*, 61> recently_used_{};
};

}  // namespace dapl
