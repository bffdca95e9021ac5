#include <algorithm>
#include <utility>
#include <vector>

#include "openib/cm/link.h"
#include "openib/handshake/port_gids.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::cm {
namespace {

constexpr uint8_t kRetries = 7;
constexpr uint8_t kRetryForEver = 7;

// 0.64 ms. The kernel's choice would stall a send that finds no receive for 655 ms.
constexpr uint8_t kReceiverNotReadyTimer = 12;

// Old kernels add private bits to the masks that they suggest.
constexpr int kPublicAttributes = (IBV_QP_DEST_QPN << 1) - 1;

}  // namespace

// Destroying an identifier makes the kernel reject, or abandon, a connection that is not yet established.
Link::~Link() {
  if (peer_disconnected_) {
    if (rdma_disconnect(id_.get()) == 0) ++site_.counters[DCNT_IA_CM_DREP_TX];
  } else if (state_ == State::Established) {
    site_.channel.disconnect(std::move(id_));
  } else if (state_ == State::Unconfirmed) {
    site_.channel.disconnect_once_established(std::move(id_));
  }
}

void Link::attach(const LocalEnd& local) noexcept {
  queue_pair_ = verbs::QueuePair::of(local.queue_pair).native();
  events_ = &local.events;
}

rdma_conn_param Link::parameters(PrivateData data) const noexcept {
  return {.private_data = data.data(),
          .private_data_len = static_cast<uint8_t>(data.size()),
          .responder_resources = reads_in_,
          .initiator_depth = reads_out_,
          .flow_control = 1,
          .retry_count = kRetries,
          .rnr_retry_count = kRetryForEver,
          .srq = queue_pair_->srq != nullptr,
          .qp_num = queue_pair_->qp_num};
}

void Link::note_ports() noexcept {
  local_port_ = ntohs(rdma_get_src_port(id_.get()));
  remote_port_ = ntohs(rdma_get_dst_port(id_.get()));
}

ibv_qp_attr Link::suggested(ibv_qp_state state, int& mask) const {
  ibv_qp_attr attributes{.qp_state = state};
  checked(rdma_init_qp_attr(id_.get(), &attributes, &mask), "rdma_init_qp_attr");
  return attributes;
}

void Link::move_to(ibv_qp_state state) {
  // The queue pair is in INIT already, but on InfiniBand the address decides its partition.
  if (state == IBV_QPS_INIT && site_.port.is_ethernet()) return;

  int mask = 0;
  ibv_qp_attr attributes = suggested(state, mask);
  mask &= kPublicAttributes;
  if (state == IBV_QPS_INIT) mask &= ~IBV_QP_ACCESS_FLAGS;
  if (!site_.port.is_iwarp()) {
    attributes.min_rnr_timer = kReceiverNotReadyTimer;
    if (state == IBV_QPS_RTR) mask |= IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_DEST_RD_ATOMIC;
  }
  // The kernel suggests the depths in the peer's last message, which for the passive side is the request.
  attributes.max_dest_rd_atomic = reads_in_;
  attributes.max_rd_atomic = std::min(attributes.max_rd_atomic, reads_out_);
  verbs::check(ibv_modify_qp(queue_pair_, &attributes, mask), "ibv_modify_qp");
}

// The kernel knew the neighbour when the request passed, but may have forgotten it while the consumer
// decided.
void Link::answer_when_reachable(PrivateData data) {
  const bool is_local = Address::from(*rdma_get_peer_addr(id_.get())).same_host(site_.address);
  if (!site_.neighbours || is_local) return answer(data);

  int mask = 0;
  const ibv_global_route route = suggested(IBV_QPS_RTR, mask).ah_attr.grh;
  const std::optional<handshake::LocalGid> source = handshake::read_gid(site_.port, route.sgid_index);
  if (!source) return answer(data);
  const auto look = [this, from = *source, to = std::to_array(route.dgid.raw)] {
    return site_.neighbours->reach(from, to);
  };
  // Without a route the move does not block either, and the kernel has the last word.
  if (look() != handshake::Reach::Pending) return answer(data);
  try {
    search_ = std::make_unique<handshake::NeighbourSearch>(
        site_.loop, look, [this, kept = std::vector(data.begin(), data.end())](handshake::Reach reach) {
          search_ended(reach, kept);
        });
  } catch (const std::bad_alloc&) {
    throw system_error("resolving the peer's MAC address", ENOMEM);
  }
}

void Link::search_ended(handshake::Reach reach, PrivateData data) noexcept {
  search_.reset();
  if (reach == handshake::Reach::Pending) {
    return end(Ending::Unreachable, "the peer no longer answers ARP; check that it is still up");
  }
  try {
    answer(data);
  } catch (const Error& error) {
    fail(error);
  }
}

void Link::establish(PrivateData data) noexcept {
  state_ = State::Established;
  events_->established(data);
}

void Link::end(Ending ending, const char* cause, PrivateData data) noexcept {
  state_ = State::Over;
  search_.reset();
  if (events_ != nullptr) events_->ended(ending, cause, data);
}

void Link::handle_common(const Event& event) noexcept {
  if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
    ++site_.counters[DCNT_IA_CM_DREQ_RX];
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
