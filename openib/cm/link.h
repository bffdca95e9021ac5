// Connections through librdmacm. The queue pair is the endpoint's and outlives the identifier, so the kernel
// knows it only by number, and it is moved through its states here.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "dapl/base/error.h"
#include "openib/cm/channel.h"
#include "openib/handshake/neighbour_search.h"
#include "openib/verbs/port.h"

namespace dapl::cm {

// What InfiniBand's messages leave for the consumer. iWARP has more room.
inline constexpr uint32_t kConnectDataLimit = 56;
inline constexpr uint32_t kAcceptDataLimit = 196;
inline constexpr uint32_t kRejectDataLimit = 144;

// Comes before the data of a consumer's reject, as in OFA dapl.
inline constexpr std::array kConsumerReject{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};

struct Resolution {
  uint32_t timeout_ms;
  uint32_t retries;
};

// What the connections of an adapter share. It outlives them.
struct Site {
  Channel& channel;
  Loop& loop;
  AdapterCounters& counters;
  const verbs::Port& port;
  Address address;
  Resolution address_resolution;
  Resolution route_resolution;
  std::chrono::milliseconds handshake_time;
  uint8_t type_of_service;
  std::optional<handshake::Neighbours> neighbours;  // on RoCE, once started
};

// What both sides have in common. Guarded by the adapter's lock.
class Link : public Connection, protected IdEvents {
 public:
  ~Link() override;

  uint16_t local_port() const noexcept override { return local_port_; }
  uint16_t remote_port() const noexcept override { return remote_port_; }
  std::string stage() const final { return search_ ? "resolving the peer's MAC address" : awaited(); }

 protected:
  enum class State {
    ResolvingAddress,
    ResolvingRoute,
    Requesting,
    Requested,
    Accepted,     // the queue pair has left INIT
    Unconfirmed,  // data has come, but the kernel has not reported the last message of the handshake
    Established,
    Over,
  };

  Link(const Site& site, State state) : site_(site), state_(state) {}

  void attach(const LocalEnd& local) noexcept;
  rdma_conn_param parameters(PrivateData data) const noexcept;
  void note_ports() noexcept;
  void move_to(ibv_qp_state state);

  // Calls answer(), at once if the move to RTR will not block. Only then does its failure reach the caller;
  // later it goes to fail().
  void answer_when_reachable(PrivateData data);
  // Takes the queue pair to RTS, and sends this side's last message. `data` is that of the accept.
  virtual void answer(PrivateData data) = 0;
  virtual void fail(const Error& error) noexcept = 0;
  // For stage().
  virtual std::string awaited() const = 0;

  void establish(PrivateData data) noexcept;
  void end(Ending ending, const char* cause, PrivateData data = {}) noexcept;
  // For the events that mean the same on both sides.
  void handle_common(const Event& event) noexcept;

  const Site& site_;
  OwnedId id_;
  State state_;
  ibv_qp* queue_pair_ = nullptr;
  ConnectionEvents* events_ = nullptr;
  uint8_t reads_in_ = 0;
  uint8_t reads_out_ = 0;

 private:
  ibv_qp_attr suggested(ibv_qp_state state, int& mask) const;
  void search_ended(handshake::Reach reach, PrivateData data) noexcept;

  std::unique_ptr<handshake::NeighbourSearch> search_;
  uint16_t local_port_ = 0;
  uint16_t remote_port_ = 0;
  bool peer_disconnected_ = false;
};

class ActiveLink final : public Link {
 public:
  ActiveLink(const Site& site, const Address& peer, const LocalEnd& local, PrivateData data);

  void accept(const LocalEnd&, PrivateData) override { throw Error(failure(DAT_INVALID_STATE)); }
  void reject(PrivateData) noexcept override {}

 private:
  void handle(Event& event) noexcept override;
  void advance(const Event& event);
  void resolve_address();
  void resolve_route();
  void request();
  void answer(PrivateData data) override;
  void fail(const Error& error) noexcept override { end(Ending::Broken, error.what()); }
  std::string awaited() const override;
  bool may_retry(const Event& event, const Resolution& resolution) noexcept;
  void rejected(const Event& event) noexcept;
  void unreachable(const char* step, int error) noexcept;

  Address peer_;
  std::array<std::byte, kConnectDataLimit> data_;
  size_t data_size_;
  uint32_t attempt_ = 1;  // at the present step
};

class PassiveLink final : public Link {
 public:
  // Takes the event's identifier.
  PassiveLink(const Site& site, Event& request) noexcept;

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;
  void established_by_data() noexcept override;

 private:
  void handle(Event& event) noexcept override;
  void answer(PrivateData data) override;
  void fail(const Error& error) noexcept override;
  std::string awaited() const override { return "waiting for the peer to confirm the accept"; }

  // The depths that the request asks of us and allows us.
  uint8_t peers_reads_in_;
  uint8_t peers_reads_out_;
  Timer notify_;
  Timer deadline_;  // for the peer to confirm the accept
};

}  // namespace dapl::cm
