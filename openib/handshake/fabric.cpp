#include "openib/handshake/fabric.h"

#include <algorithm>

#include "dapl/base/log.h"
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

// The top bit of a key tells full from limited membership.
constexpr uint16_t kFullMember = 0x8000;

// The port's table, in which an empty entry is 0.
std::vector<uint16_t> read_pkeys(const verbs::Port& port) {
  std::vector<uint16_t> keys;
  for (uint16_t index = 0; index < port.attributes().pkey_tbl_len; ++index) {
    __be16 key = 0;
    verbs::check(ibv_query_pkey(port.context(), port.number(), index, &key), "ibv_query_pkey");
    keys.push_back(ntohs(key) == kFullMember ? 0 : ntohs(key));
  }
  return keys;
}

// Either membership is better than none. Two limited members cannot talk, so with no key wanted it is the
// first full one.
Partition choose_partition(const verbs::Port& port, uint32_t wanted) {
  if (wanted == 0 && port.is_ethernet()) return {};
  const std::vector<uint16_t> keys = read_pkeys(port);
  auto chosen = std::ranges::find_if(
      keys, [&](uint16_t key) { return wanted == 0 ? key > kFullMember : key == wanted; });
  if (chosen == keys.end() && wanted == 0) return {};
  if (chosen == keys.end() && wanted != kFullMember) chosen = std::ranges::find(keys, wanted ^ kFullMember);
  if (chosen == keys.end()) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "port %u of %s is not in partition DAPL_IB_PKEY=0x%04x; unset it, or have the subnet manager "
                "add the port",
                port.number(), port.device_name(), wanted);
  }

  Partition partition{.index = static_cast<uint16_t>(chosen - keys.begin())};
  std::string others;
  for (const uint16_t key : keys) {
    if (key != 0 && key != *chosen) others += formatted(" 0x%04x", key).data();
  }
  if (!others.empty()) {
    partition.advice = formatted(
                           "; this port uses the partition key 0x%04x, so if the peer uses another, set "
                           "DAPL_IB_PKEY alike on all hosts (other keys here:%s)",
                           *chosen, others.c_str())
                           .data();
  }
  return partition;
}

// Ethernet loses packets, so there a repeat comes after one second and not four.
uint8_t ack_timer(const verbs::Port& port) {
  const uint32_t wanted = setting_if_set("DAPL_ACK_TIMER").value_or(port.is_ethernet() ? 18 : 20);
  return std::max<uint32_t>(wanted, port.device_attributes().local_ca_ack_delay);
}

std::vector<LocalGid> current_gids(const verbs::Port& port) {
  return own_gids(read_gids(port), interface_addresses());
}

Gid ipv4_gid(in_addr_t address, GidType type) {
  return {gid_of(Address{.v4 = {.sin_family = AF_INET, .sin_addr = {address}}}), type};
}

uint8_t as_depth(uint32_t reads) { return std::min<uint32_t>(reads, UINT8_MAX); }

}  // namespace

Fabric::Fabric(const verbs::Port& port, const std::optional<Address>& adapter_ip)
    : port_(usable(port)),
      forced_index_(setting_if_set("DAPL_IB_GID_INDEX")),
      gids_(current_gids(port), forced_index_, adapter_ip),
      published_(gids_.preferred().gid),
      mtu_(verbs::configured_mtu(port)),
      mtu_of_silent_peer_(setting_if_set("DAPL_IB_MTU") ? mtu_ : IBV_MTU_2048),
      partition_(choose_partition(port, setting("DAPL_IB_PKEY"))),
      service_level_(setting("DAPL_IB_SL")),
      ack_timer_(ack_timer(port)),
      ack_retries_(std::min<uint32_t>(setting("DAPL_ACK_RETRY"), port.most_retries())),
      rnr_timer_(setting("DAPL_RNR_TIMER")),
      rnr_retries_(setting("DAPL_RNR_RETRY")),
      hop_limit_(setting("DAPL_HOP_LIMIT")),
      traffic_class_(setting("DAPL_TCLASS")),
      global_routing_(setting("DAPL_GLOBAL_ROUTING") != 0 || port.needs_route_header()) {}

Fabric::~Fabric() {
  if (device_ != nullptr) device_->on_gid_change(nullptr);
}

void Fabric::start(verbs::Device& device, DeviceEvents& events) {
  if (port_.is_ethernet()) neighbours_.emplace();
  device.on_gid_change([this, &events] { reread_gids(events); });
  device_ = &device;
}

// A GID whose address is removed and added again may come back at another index.
void Fabric::reread_gids(DeviceEvents& events) noexcept {
  bool present = false;
  try {
    std::vector<LocalGid> entries = current_gids(port_);
    std::optional<uint32_t> forced_index = forced_index_;
    const auto published = std::ranges::find(entries, published_, &LocalGid::gid);
    present = published != entries.end();
    if (present && forced_index) forced_index = published->index;
    gids_ = GidTable(std::move(entries), forced_index, ip_of(published_.bytes));
    ++generation_;
  } catch (const std::exception& error) {
    log(Log::Adapter, "%s keeps its old GIDs: %s", port_.device_name(), cause_of(error).data());
  }
  if (!std::exchange(gid_lost_, !present) && !present) {
    events.port_disturbed(
        formatted(
            "the port has lost its GID %s; give its interface that address again, or open the adapter again",
            ip_of(published_.bytes).text().data())
            .data());
  }
}

verbs::PortChoices Fabric::choices() const {
  verbs::PortChoices choices{
      .gid_index = gids_.preferred().index, .mtu = mtu_, .pkey_index = partition_.index};
  std::ranges::copy(gids_.preferred().gid.bytes, choices.gid.raw);
  return choices;
}

Gid Fabric::propose(const Address& peer) const {
  const Gid peers{gid_of(peer), gids_.preferred().gid.type};
  const LocalGid* const matched = gids_.match(peers);
  return matched != nullptr && matched->shares_subnet_with(peers) ? matched->gid : gids_.preferred().gid;
}

Message Fabric::request(const LocalEnd& local, const Gid& proposal, PrivateData data) const {
  Message message{.sender = {.lid = port_.attributes().lid,
                             .qpn = verbs::QueuePair::of(local.queue_pair).number(),
                             .gid = gids_.first().gid.bytes,
                             .service = local.datagram ? Service::Datagram : Service::Connected},
                  .proposed_gid = proposal,
                  .alternatives = gids_.alternatives_to(proposal),
                  .reads_in = as_depth(local.reads_in),
                  .mtu = static_cast<uint8_t>(mtu_)};
  message.data.assign(data);
  return message;
}

Message Fabric::reply(const LocalEnd& local, const Terms& terms, PrivateData data) const {
  Message message = request(local, terms.path.source, data);
  message.op = Op::Reply;
  message.mtu = terms.mtu;
  if (!terms.gids_paired) message.proposed_gid.reset();
  message.alternatives.clear();
  if (terms.alternative_taken)
    message.alternatives.push_back(ip_of(terms.path.destination).v4.sin_addr.s_addr);
  return message;
}

Terms Fabric::terms_for(const Message& peer) const {
  return {.path = {gids_.first().gid, peer.sender.gid, peer.sender.lid},
          .peer_qpn = peer.sender.qpn,
          .mtu = std::min(mtu_, peer.mtu != 0 ? static_cast<ibv_mtu>(peer.mtu) : mtu_of_silent_peer_),
          .peer_reads_in = peer.reads_in.value_or(UINT8_MAX),
          .datagram = peer.datagram()};
}

// The first of the requester's GIDs that is in a subnet of ours; else the proposed one, through a router.
Terms Fabric::agree_to_request(const Message& request) const {
  Terms terms = terms_for(request);
  if (!request.proposed_gid) return terms;
  const auto is_near = [this](const Gid& peers) {
    const LocalGid* const ours = gids_.match(peers);
    return ours != nullptr && ours->shares_subnet_with(peers);
  };
  Gid chosen = *request.proposed_gid;
  for (const in_addr_t address : request.alternatives) {
    const Gid alternative = ipv4_gid(address, chosen.type);
    if (!is_near(chosen) && is_near(alternative)) chosen = alternative;
  }
  if (const LocalGid* const ours = gids_.match(chosen)) {
    terms.path = {ours->gid, chosen.bytes, request.sender.lid};
    terms.gids_paired = true;
    terms.alternative_taken = chosen != *request.proposed_gid;
  }
  return terms;
}

Terms Fabric::agree_to_reply(const Message& reply, const Gid& proposal) const {
  Terms terms = terms_for(reply);
  if (!reply.proposed_gid) return terms;
  const Gid ours =
      reply.alternatives.empty() ? proposal : ipv4_gid(reply.alternatives.front(), proposal.type);
  terms.path = {ours, reply.proposed_gid->bytes, reply.sender.lid};
  terms.gids_paired = true;
  return terms;
}

Reach Fabric::reach(const Path& path) const noexcept {
  const LocalGid* const source = gids_.find(path.source);
  if (source == nullptr) return Reach::NoRoute;
  if (!neighbours_ || gids_.contains(path.destination)) return Reach::Ready;
  return neighbours_->reach(*source, path.destination);
}

ibv_ah_attr Fabric::address_vector(const Path& path, bool global) const {
  ibv_ah_attr attributes{.dlid = path.lid, .sl = service_level_, .port_num = port_.number()};
  if (global) {
    const LocalGid* const source = gids_.find(path.source);
    assert(source != nullptr);  // since reach() has just said Ready
    attributes.is_global = 1;
    std::ranges::copy(path.destination, attributes.grh.dgid.raw);
    attributes.grh.sgid_index = source->index;
    attributes.grh.hop_limit = hop_limit_;
    attributes.grh.traffic_class = traffic_class_;
  }
  return attributes;
}

ibv_ah_attr Fabric::datagram_address_vector(const Path& path) const {
  return address_vector(path, port_.needs_route_header());
}

void Fabric::connect(const LocalEnd& local, const Terms& terms) const {
  verbs::QueuePair& queue_pair = verbs::QueuePair::of(local.queue_pair);
  // With a depth of 0 a read would never start; with 1 the peer refuses it.
  const uint8_t peer_depth = std::max<uint8_t>(terms.peer_reads_in, 1);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR,
                         .path_mtu = terms.mtu,
                         .rq_psn = kFirstPsn,
                         .sq_psn = kFirstPsn,
                         .dest_qp_num = terms.peer_qpn,
                         .ah_attr = address_vector(terms.path, global_routing_),
                         .max_rd_atomic = std::min(as_depth(local.reads_out), peer_depth),
                         .max_dest_rd_atomic = as_depth(local.reads_in),
                         .min_rnr_timer = rnr_timer_,
                         .timeout = ack_timer_,
                         .retry_cnt = ack_retries_,
                         .rnr_retry = rnr_retries_};
  verbs::check(ibv_modify_qp(queue_pair.native(), &attributes, IBV_QP_STATE | verbs::kReadyToReceiveMask),
               "ibv_modify_qp to RTR");
  attributes.qp_state = IBV_QPS_RTS;
  verbs::check(ibv_modify_qp(queue_pair.native(), &attributes, IBV_QP_STATE | verbs::kReadyToSendMask),
               "ibv_modify_qp to RTS");
  queue_pair.note_connected(ack_timer_);
}

FabricDevice::FabricDevice(const BackendContext& context, std::unique_ptr<verbs::Port> port,
                           const std::optional<Address>& adapter_ip, uint32_t inline_size)
    : fabric(std::make_unique<Fabric>(*port, adapter_ip)) {
  verbs::PortChoices choices = fabric->choices();
  choices.inline_size = inline_size;
  device = verbs::open_device(context, std::move(port), choices);
}

ManagerInfo manager_info(const char* provider_name, const verbs::Device& device, const Fabric& fabric) {
  return {.provider_name = provider_name,
          .datagrams = device.info().datagram_size != 0,
          .connect_data_limit = kMaxData,
          .accept_data_limit = kMaxData,
          .reject_data_limit = kMaxData,
          .advice_on_silence = fabric.partition().advice};
}

}  // namespace dapl::handshake
