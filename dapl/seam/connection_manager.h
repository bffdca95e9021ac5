// The connection half of a provider. The rules at the top of device.h apply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "dapl/base/identity.h"
#include "dapl/net/address.h"
#include "dapl/seam/device.h"

namespace dapl {

using PrivateData = std::span<const std::byte>;  // valid only during the call
inline constexpr size_t kMaxPrivateData = 256;

enum class Ending {
  Disconnected,     // the peer ended it
  Vanished,         // the peer went without a disconnect, as when it exits or is killed
  Broken,           // the transport or this host failed
  PeerRejected,     // by the remote consumer
  NonPeerRejected,  // by the remote provider
  NoListener,       // the core tries again for a while, on the same queue pair
  Unreachable,
  TimedOut,  // only the core decides this
};

// At most one established(), then at most one ended(). The core ignores anything more, picks the DAT event
// that fits the endpoint's state, and logs a failure once, with the peer and `cause`. Report with the control
// lock held and no lane.
class ConnectionEvents {
 public:
  // The queue pair is ready. The active side passes the data of the accept, the passive side none. The active
  // side reports this before it confirms to the peer, so that no data can come earlier.
  virtual void established(PrivateData data) noexcept = 0;
  // `cause` is "what happened; remedy". `data` is that of a reject. The core destroys the Connection as soon
  // as it has the control lock, perhaps before it has halted the queue pair.
  virtual void ended(Ending ending, const char* cause, PrivateData data = {}) noexcept = 0;
  // [lane] The same, for a queue pair that carries its connection alone: see ManagerInfo::handshake_only.
  virtual void ended_on_lane(Ending /*ending*/, const char* /*cause*/) noexcept {}

 protected:
  ~ConnectionEvents() = default;
};

// Our end of a connection. The queue pair and the events outlive the Connection.
struct LocalEnd {
  QueuePair& queue_pair;
  ConnectionEvents& events;
  uint32_t reads_in;
  uint32_t reads_out;
  bool datagram;  // only exchange addresses: leave the queue pair alone, and send no disconnect
};

struct DatagramPeer {
  std::unique_ptr<AddressHandle> handle;
  uint32_t queue_pair_number = 0;
};

// An attempt, a request, or the connection either became. Destroying it is how the core ends it: an
// attempt is abandoned, an unanswered request gets a provider reject, and a connection is disconnected.
// That never waits for the peer, and reports nothing; the manager keeps whatever must linger for the
// peer's sake. Unless it has reported its end, the queue pair has been halted and moved to error by then.
// ManagerInfo::handshake_only is the one exception.
class Connection {
 public:
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  // Data has overtaken the last handshake message, and the core has declared the connection established.
  virtual void established_by_data() noexcept {}

  // The transport's ports, 0 where it has none.
  virtual uint16_t local_port() const noexcept { return 0; }
  virtual uint16_t remote_port() const noexcept { return 0; }
  // If the handshake carries it. Known on the passive side from the start, and on the active side once
  // established.
  virtual ProcessIdentity peer_process() const noexcept { return {}; }
  // How far an attempt has come, for the log when it times out: "resolving the address, attempt 3".
  virtual std::string stage() const = 0;

  // Once, after established() with a datagram end. Must not block.
  virtual DatagramPeer take_datagram_peer() { return {}; }
};

// The passive side. A class that both sides of a provider derive from makes Connection a virtual base too.
class IncomingConnection : public virtual Connection {
 public:
  // From a consumer's call. If it throws, the request can be accepted again. If the requester has gone in the
  // meantime, it reports ended() instead of throwing.
  virtual void accept(const LocalEnd& local, PrivateData data) = 0;
  // The consumer's reject. The core destroys the Connection next.
  virtual void reject(PrivateData data) noexcept = 0;
};

struct IncomingRequest {
  std::unique_ptr<IncomingConnection> connection;
  Address peer;
  PrivateData data;
  bool datagram = false;
};

class ListenerEvents {
 public:
  // Under the control lock. The one report that calls back: a request that the core cannot take is destroyed
  // during the call.
  virtual void requested(IncomingRequest request) noexcept = 0;

 protected:
  ~ListenerEvents() = default;
};

// Destroying it frees the qualifier at once. Requests already reported, and connections, live on.
class Listener {
 public:
  virtual ~Listener() = default;
};

struct ManagerInfo {
  std::string provider_name;  // DAT_IB_PROVIDER_NAME
  Address address;
  bool ip_addressed = true;  // else the address has no room for a port: no common service points
  bool datagrams = false;
  // Once established, the queue pair alone carries the connection and ends it. The core then destroys the
  // Connection, to save its memory.
  bool handshake_only = false;
  // At most kMaxPrivateData. The first is the one reported as max_private_data_size.
  uint32_t connect_data_limit = 0;
  uint32_t accept_data_limit = 0;
  uint32_t reject_data_limit = 0;
  uint16_t port_offset = 0;       // what is added to a qualifier to give its port
  uint32_t qualifier_offset = 0;  // how far into its range dat_psp_create_any begins to search
  bool repeats_connects = true;   // else it never reports NoListener
  std::string advice_on_silence;  // "; ...", for the log, when a peer does not acknowledge a request
  AutoChoice auto_choice;
};

class ConnectionManager {
 public:
  virtual ~ConnectionManager() = default;

  virtual const ManagerInfo& info() const = 0;

  // As Device::start(), and after it.
  virtual void start() = 0;

  // Null if the qualifier is taken.
  virtual std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerEvents& events) = 0;

  // Reads only as much of the consumer's address as its kind needs. Throws DAT_INVALID_ADDRESS.
  virtual Address parse_address(const sockaddr& address) const { return Address::from(address); }

  // For the log. Under any lock.
  virtual AddressText describe(const Address& address) const noexcept { return address.text(); }

  // May be called on the event thread.
  // Throws only for a local cause; a peer that cannot be reached is reported through ended(). The core keeps
  // the consumer's deadline. A passive side that hears no more from its peer must give up by itself.
  virtual std::unique_ptr<Connection> connect(const Address& peer, DAT_CONN_QUAL qualifier,
                                              const LocalEnd& local, PrivateData data) = 0;
};

}  // namespace dapl
