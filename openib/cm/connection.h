#pragma once

#include <array>
#include <memory>
#include <optional>

#include "dapl/base/error.h"
#include "openib/cm/manager.h"
#include "openib/handshake/neighbour_search.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::cm {

// What InfiniBand's messages leave for the consumer. iWARP has more room.
inline constexpr uint32_t kConnectDataLimit = 56;
inline constexpr uint32_t kAcceptDataLimit = 196;
inline constexpr uint32_t kRejectDataLimit = 144;

// The kernel gives every reject by a process the same reason, so the first bytes of its data tell whose it
// is. OFA dapl 2.x puts the first of these before a consumer's data. OFA dapl 1.2 sends no data at all.
inline constexpr std::array kConsumerReject{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};
inline constexpr std::array kProviderReject{std::byte{2}, std::byte{0}, std::byte{4}, std::byte{0}};

// The kernel will not go on with a handshake, because it has had the peer's reject.
inline constexpr DAT_RETURN kAbandoned = failure(DAT_ABORT);

// What both sides of a connection through librdmacm have in common. The queue pair is the endpoint's and
// outlives the identifier, so the kernel knows it only by number, and it is moved through its states here.
// Guarded by the control lock.
class CmaConnection : public virtual Connection, protected IdEvents {
 public:
  ~CmaConnection() override;

  uint16_t local_port() const noexcept override { return local_port_; }
  uint16_t remote_port() const noexcept override { return remote_port_; }
  std::string stage() const final { return search_ ? "resolving the peer's MAC address" : awaited(); }

 protected:
  enum class State {
    ResolvingAddress,
    ResolvingRoute,
    Probing,  // on siw: see ActiveConnection::probe_peer()
    Requesting,
    Requested,
    Accepted,     // the queue pair has left INIT
    Unconfirmed,  // data has come, but the kernel has not reported the last message of the handshake
    Established,
    Over,
  };

  CmaConnection(const ManagerState& manager, State state) : manager_(manager), state_(state) {}

  // As checked(), for the calls that fail when the peer has given up.
  static void check_handshake(int result, const char* operation);

  void enter(State state) noexcept;
  State state() const { return state_; }
  void attach(const LocalEnd& local) noexcept;
  rdma_conn_param parameters(PrivateData data) const noexcept;
  void note_ports() noexcept;
  void move_to(ibv_qp_state state);
  void check_mtu(ibv_mtu path_mtu) const;

  // See QueuePairCalls. The queue pair is then lent to the identifier, until the next change of state.
  bool library_moves_queue_pair() const { return !manager_.queue_pair_calls.exist(); }
  void lend_queue_pair() noexcept { id_->qp = queue_pair_->native(); }
  void finish_move_by_library() noexcept;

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
  // For a peer that does not answer: blames this host's link instead, if that is down.
  void end_in_silence(Ending ending, const char* cause) noexcept;
  // For the events that mean the same on both sides.
  void handle_common(const Event& event) noexcept;

  const ManagerState& manager_;
  OwnedId id_;
  verbs::QueuePair* queue_pair_ = nullptr;
  ConnectionEvents* events_ = nullptr;
  uint8_t reads_in_ = 0;
  uint8_t reads_out_ = 0;

 private:
  ibv_qp_attr suggested(ibv_qp_state state, int& mask) const;
  void search_ended(handshake::Reach reach, PrivateData data) noexcept;

  State state_;
  std::unique_ptr<handshake::NeighbourSearch> search_;
  uint16_t local_port_ = 0;
  uint16_t remote_port_ = 0;
  bool peer_disconnected_ = false;
};

}  // namespace dapl::cm
