#include "openib/handshake/fabric.h"

#include <algorithm>

#include "dapl/base/settings.h"
#include "openib/handshake/port_gids.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::handshake {
namespace {

// OFA dapl does not exchange it.
constexpr uint32_t kFirstPsn = 1;

const verbs::Port& usable(const verbs::Port& port) {
  if (port.is_iwarp()) {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "%s is an iWARP device, which connects only through rdma_cm; use a libdaplofa.so.2 entry",
                port.device_name());
  }
  port.require_active();
  return port;
}

// The top bit of a key tells full from limited membership; either is better than none.
uint16_t find_pkey_index(const verbs::Port& port, uint32_t wanted) {
  constexpr uint16_t kFullMember = 0x8000;
  if (wanted == 0) return 0;
  std::optional<uint16_t> same_partition;
  for (uint16_t index = 0; index < port.attributes().pkey_tbl_len; ++index) {
    __be16 key = 0;
    verbs::check(ibv_query_pkey(port.context(), port.number(), index, &key), "ibv_query_pkey");
    if (key == 0) continue;
    if (ntohs(key) == wanted) return index;
    if ((ntohs(key) ^ wanted) == kFullMember && !same_partition) same_partition = index;
  }
  if (same_partition) return *same_partition;
  throw Error(failure(DAT_INVALID_PARAMETER),
              "port %u of %s is not in partition DAPL_IB_PKEY=0x%04x; unset it, or have the subnet manager "
              "add the port",
              port.number(), port.device_name(), wanted);
}

uint8_t as_depth(uint32_t reads) { return std::min<uint32_t>(reads, UINT8_MAX); }

}  // namespace

Fabric::Fabric(const verbs::Port& port, const std::optional<Address>& adapter_ip)
    : port_(usable(port)),
      gids_(read_gids(port), setting_if_set("DAPL_IB_GID_INDEX"), adapter_ip),
      mtu_(verbs::configured_mtu(port)),
      mtu_of_silent_peer_(setting_if_set("DAPL_IB_MTU") ? mtu_ : IBV_MTU_2048),
      pkey_index_(find_pkey_index(port, setting("DAPL_IB_PKEY"))),
      service_level_(setting("DAPL_IB_SL")),
      ack_timer_(std::max<uint32_t>(setting("DAPL_ACK_TIMER"), port.device_attributes().local_ca_ack_delay)),
      ack_retries_(setting("DAPL_ACK_RETRY")),
      rnr_timer_(setting("DAPL_RNR_TIMER")),
      rnr_retries_(setting("DAPL_RNR_RETRY")),
      hop_limit_(setting("DAPL_HOP_LIMIT")),
      traffic_class_(setting("DAPL_TCLASS")),
      global_routing_(setting("DAPL_GLOBAL_ROUTING") != 0 || port.needs_route_header()) {}

void Fabric::start() {
  if (port_.is_ethernet()) neighbours_.emplace();
}

verbs::PortChoices Fabric::choices() const {
  verbs::PortChoices choices{.mtu = mtu_, .pkey_index = pkey_index_};
  std::ranges::copy(gids_.preferred().gid.bytes, choices.gid.raw);
  return choices;
}

Message Fabric::request(const LocalEnd& local, PrivateData data) const {
  Message message{.sender = {.lid = port_.attributes().lid,
                             .qpn = verbs::QueuePair::of(local.queue_pair).number(),
                             .gid = gids_.first().gid.bytes,
                             .service = local.datagram ? Service::Datagram : Service::Connected},
                  .offer = gids_.preferred().gid,
                  .reads_in = as_depth(local.reads_in),
                  .mtu = static_cast<uint8_t>(mtu_)};
  message.data.assign(data);
  return message;
}

Message Fabric::reply(const LocalEnd& local, const Terms& terms, PrivateData data) const {
  Message message = request(local, data);
  message.op = Op::Reply;
  message.mtu = terms.mtu;
  message.offer = terms.offer_taken ? std::optional(terms.path.source->gid) : std::nullopt;
  return message;
}

Terms Fabric::agree(const Message& peer) const {
  const LocalGid* matched = peer.offer ? gids_.match(*peer.offer) : nullptr;
  return {.path = matched != nullptr ? Path{matched, peer.offer->bytes, peer.sender.lid}
                                     : Path{&gids_.first(), peer.sender.gid, peer.sender.lid},
          .peer_qpn = peer.sender.qpn,
          .mtu = std::min(mtu_, peer.mtu != 0 ? static_cast<ibv_mtu>(peer.mtu) : mtu_of_silent_peer_),
          .peer_reads_in = peer.reads_in.value_or(UINT8_MAX),
          .offer_taken = matched != nullptr,
          .datagram = peer.datagram()};
}

Reach Fabric::reach(const Path& path) const noexcept {
  if (!neighbours_ || gids_.contains(path.destination)) return Reach::Ready;
  return neighbours_->reach(*path.source, path.destination);
}

ibv_ah_attr Fabric::route(const Path& path, bool global) const {
  ibv_ah_attr attributes{.dlid = path.lid, .sl = service_level_, .port_num = port_.number()};
  if (global) {
    attributes.is_global = 1;
    std::ranges::copy(path.destination, attributes.grh.dgid.raw);
    attributes.grh.sgid_index = path.source->index;
    attributes.grh.hop_limit = hop_limit_;
    attributes.grh.traffic_class = traffic_class_;
  }
  return attributes;
}

ibv_ah_attr Fabric::datagram_route(const Path& path) const { return route(path, port_.needs_route_header()); }

void Fabric::connect(const LocalEnd& local, const Terms& terms) const {
  ibv_qp* queue_pair = verbs::QueuePair::of(local.queue_pair).native();
  // With a depth of 0 a read would never start; with 1 the peer refuses it.
  const uint8_t peer_depth = std::max<uint8_t>(terms.peer_reads_in, 1);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR,
                         .path_mtu = terms.mtu,
                         .rq_psn = kFirstPsn,
                         .sq_psn = kFirstPsn,
                         .dest_qp_num = terms.peer_qpn,
                         .ah_attr = route(terms.path, global_routing_),
                         .max_rd_atomic = std::min(as_depth(local.reads_out), peer_depth),
                         .max_dest_rd_atomic = as_depth(local.reads_in),
                         .min_rnr_timer = rnr_timer_,
                         .timeout = ack_timer_,
                         .retry_cnt = ack_retries_,
                         .rnr_retry = rnr_retries_};
  verbs::check(ibv_modify_qp(queue_pair, &attributes,
                             IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
               "ibv_modify_qp to RTR");
  attributes.qp_state = IBV_QPS_RTS;
  verbs::check(ibv_modify_qp(queue_pair, &attributes,
                             IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
               "ibv_modify_qp to RTS");
}

ManagerInfo manager_info(const char* provider_name) {
  return {.provider_name = provider_name,
          .datagrams = true,
          .connect_data_limit = kMaxData,
          .accept_data_limit = kMaxData,
          .reject_data_limit = kMaxData};
}

}  // namespace dapl::handshake
