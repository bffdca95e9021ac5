#include "openib/cm/connection.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "dapl/base/log.h"
#include "dapl/net/network_fault.h"
#include "openib/handshake/port_gids.h"

namespace dapl::cm {
namespace {

constexpr uint8_t kRetryForEver = 7;

// 0.64 ms. The kernel's choice would stall a send that finds no receive for 655 ms.
constexpr uint8_t kReceiverNotReadyTimer = 12;

// Old kernels add private bits to the masks that they suggest.
constexpr int kPublicAttributes = (IBV_QP_DEST_QPN << 1) - 1;

}  // namespace

// Destroying an identifier makes the kernel reject, or abandon, a connection that is not yet established.
CmaConnection::~CmaConnection() {
  if (peer_disconnected_) {
    if (rdma_disconnect(id_.get()) == 0) ++manager_.counters[DCNT_IA_CM_DREP_TX];
  } else if (state_ == State::Established) {
    manager_.channel.disconnect(std::move(id_));
  } else if (state_ == State::Unconfirmed) {
    manager_.channel.disconnect_once_established(std::move(id_));
  } else if (state_ == State::Requesting && manager_.port.is_iwarp()) {
    manager_.channel.abandon_request(std::move(id_), *queue_pair_);
  }
}

void CmaConnection::check_handshake(int result, const char* operation) {
  if (result != 0 && errno == EINVAL) throw Error(kAbandoned, "%s: the peer has given up", operation);
  checked(result, operation);
}

void CmaConnection::enter(State state) noexcept {
  constexpr std::array kNames{
      "resolving the address", "resolving the route", "probing", "requesting", "requested", "accepted",
      "unconfirmed",           "established",         "over"};
  assert(state >= state_);
  state_ = state;
  if (id_) id_->qp = nullptr;  // It is lent for one step of the handshake.
  log(Log::State, "rdma_cm connection from port %u to port %u: %s", local_port_, remote_port_,
      kNames[static_cast<size_t>(state)]);
}

void CmaConnection::attach(const LocalEnd& local) noexcept {
  queue_pair_ = &verbs::QueuePair::of(local.queue_pair);
  events_ = &local.events;
}

rdma_conn_param CmaConnection::parameters(PrivateData data) const noexcept {
  return {.private_data = data.data(),
          .private_data_len = static_cast<uint8_t>(data.size()),
          .responder_resources = reads_in_,
          .initiator_depth = reads_out_,
          .flow_control = 1,
          .retry_count = manager_.port.most_retries(),
          .rnr_retry_count = kRetryForEver,
          .srq = queue_pair_->native()->srq != nullptr,
          .qp_num = queue_pair_->number()};
}

void CmaConnection::note_ports() noexcept {
  local_port_ = ntohs(rdma_get_src_port(id_.get()));
  remote_port_ = ntohs(rdma_get_dst_port(id_.get()));
}

ibv_qp_attr CmaConnection::suggested(ibv_qp_state state, int& mask) const {
  ibv_qp_attr attributes{.qp_state = state};
  check_handshake(manager_.queue_pair_calls.init_attributes(id_.get(), &attributes, &mask),
                  "rdma_init_qp_attr");
  return attributes;
}

void CmaConnection::move_to(ibv_qp_state state) {
  // The queue pair is in INIT already, on the adapter's port and with the first P_Key. But on InfiniBand the
  // address decides its partition, and a bond that fails over moves the address to the device's other port.
  const bool same_port = id_->port_num == manager_.port.number();
  if (state == IBV_QPS_INIT && same_port && manager_.port.is_ethernet()) return;

  int mask = 0;
  ibv_qp_attr attributes = suggested(state, mask);
  if (state == IBV_QPS_INIT && same_port && attributes.pkey_index == 0) return;
  if ((mask & IBV_QP_PATH_MTU) != 0) check_mtu(attributes.path_mtu);
  mask &= kPublicAttributes;
  if (state == IBV_QPS_INIT) mask &= ~IBV_QP_ACCESS_FLAGS;
  if (!manager_.port.is_iwarp()) {
    attributes.min_rnr_timer = kReceiverNotReadyTimer;
    if (state == IBV_QPS_RTR) mask |= IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_DEST_RD_ATOMIC;
  }
  // The kernel suggests the depths in the peer's last message, which for the passive side is the request.
  attributes.max_dest_rd_atomic = reads_in_;
  attributes.max_rd_atomic = std::min(attributes.max_rd_atomic, reads_out_);
  attributes.retry_cnt = std::min(attributes.retry_cnt, manager_.port.most_retries());
  verbs::check(ibv_modify_qp(queue_pair_->native(), &attributes, mask), "ibv_modify_qp");
  if (state == IBV_QPS_RTS && !manager_.port.is_iwarp()) queue_pair_->note_connected(attributes.timeout);
}

// A queue pair that has failed already refuses both calls, and its failure is reported in the usual way.
void CmaConnection::finish_move_by_library() noexcept {
  id_->qp = nullptr;
  if (manager_.port.is_iwarp()) return;
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS, .min_rnr_timer = kReceiverNotReadyTimer};
  ibv_modify_qp(queue_pair_->native(), &attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
  ibv_qp_init_attr unused{};
  ibv_query_qp(queue_pair_->native(), &attributes, IBV_QP_TIMEOUT, &unused);
  queue_pair_->note_connected(attributes.timeout);
}

// rdma_cm takes the requester's MTU. Some drivers then refuse the queue pair, and others lose its long
// packets.
void CmaConnection::check_mtu(ibv_mtu path_mtu) const {
  const verbs::Port& port = manager_.port;
  ibv_port_attr now = port.attributes();
  if (path_mtu > now.active_mtu)
    verbs::check(ibv_query_port(port.context(), port.number(), &now), "ibv_query_port");
  if (path_mtu <= now.active_mtu) return;
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
              "the peer's RDMA MTU is %u, and that of %s only %u; give both interfaces the same MTU",
              verbs::mtu_bytes(path_mtu), port.device_name(), verbs::mtu_bytes(now.active_mtu));
}

// The kernel knew the neighbour when the request passed, but may have forgotten it while the consumer
// decided.
void CmaConnection::answer_when_reachable(PrivateData data) {
  const bool is_local = Address::from(*rdma_get_peer_addr(id_.get())).same_host(manager_.address);
  if (!manager_.neighbours || is_local || library_moves_queue_pair()) return answer(data);

  int mask = 0;
  const ibv_global_route header = suggested(IBV_QPS_RTR, mask).ah_attr.grh;
  const std::optional<handshake::LocalGid> source = handshake::read_gid(manager_.port, header.sgid_index);
  if (!source) return answer(data);
  const auto look = [this, from = *source, to = std::to_array(header.dgid.raw)] {
    return manager_.neighbours->reach(from, to);
  };
  // Without a route the move does not block either, and the kernel has the last word.
  if (look() != handshake::Reach::Pending) return answer(data);
  search_ = std::make_unique<handshake::NeighbourSearch>(
      manager_.loop, look, [this, kept = std::vector(data.begin(), data.end())](handshake::Reach reach) {
        search_ended(reach, kept);
      });
}

void CmaConnection::search_ended(handshake::Reach reach, PrivateData data) noexcept {
  search_.reset();
  if (reach == handshake::Reach::Pending) {
    return end_in_silence(Ending::Unreachable,
                          "the peer no longer answers ARP; its host or the network is down");
  }
  try {
    answer(data);
  } catch (const Error& error) {
    fail(error);
  }
}

void CmaConnection::establish(PrivateData data) noexcept {
  enter(State::Established);
  if (manager_.port.is_iwarp()) queue_pair_->note_connected(0);
  events_->established(data);
}

void CmaConnection::end(Ending ending, const char* cause, PrivateData data) noexcept {
  enter(State::Over);
  search_.reset();
  if (events_ != nullptr) events_->ended(ending, cause, data);
}

void CmaConnection::end_in_silence(Ending ending, const char* cause) noexcept {
  const ErrorText link = link_fault(manager_.address);
  end(ending, link[0] != '\0' ? link.data() : cause);
}

void CmaConnection::handle_common(const Event& event) noexcept {
  if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
    ++manager_.counters[DCNT_IA_CM_DREQ_RX];
    peer_disconnected_ = true;
    // A peer disconnects only what it has established, even if its last message was lost.
    if (state_ == State::Accepted) establish({});
    end(Ending::Disconnected, "the peer has disconnected");
  } else if (event.type == RDMA_CM_EVENT_REJECTED && state_ == State::Established) {
    end(Ending::Disconnected, "the peer gave up before the handshake had reached it");
  } else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    end(Ending::Broken, "the device has been removed; close the adapter");
    id_.reset();
    peer_disconnected_ = false;
  }
}

}  // namespace dapl::cm
