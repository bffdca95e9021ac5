#include "test/cm/stand_in.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#undef ibv_query_port

namespace stand_in {
namespace {

// Soft-RoCE's entry for the interface's IPv4 address.
constexpr int kRealGidIndex = 1;

struct Device {
  Port port;
  ibv_gid real_gid{};
  decltype(verbs_context::query_port) query_port = nullptr;
};

struct State {
  std::mutex mutex;
  Port next;
  std::map<ibv_context*, Device> devices;
  Notes notes;
};

// Never destroyed: a provider's thread may outlive main.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

#define REAL(function)                                                                             \
  [] {                                                                                             \
    static auto* const found = reinterpret_cast<decltype(function)*>(dlsym(RTLD_NEXT, #function)); \
    return found;                                                                                  \
  }()

Device device_of(ibv_context* context) {
  const std::lock_guard hold(state().mutex);
  return state().devices.at(context);
}

void disguise(const Port& port, ibv_port_attr& attributes) {
  attributes.active_mtu = port.mtu;
  if (!port.infiniband) return;
  attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes.lid = port.lid;
  attributes.pkey_tbl_len = std::size(kPkeys);
  attributes.gid_tbl_len = 1;
  attributes.flags = port.needs_route_header ? IBV_QPF_GRH_REQUIRED : 0;
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* attributes, size_t size) {
  const Device device = device_of(context);
  const int result = device.query_port(context, number, attributes, size);
  disguise(device.port, *attributes);
  return result;
}

// As a fabric would, it finds no port without a LID.
bool translate(const Device& device, ibv_ah_attr& route) {
  if (!device.port.infiniband) return true;
  if (route.dlid == 0 || (device.port.needs_route_header && route.is_global == 0)) return false;
  route = {.grh = {.dgid = device.real_gid, .sgid_index = kRealGidIndex, .hop_limit = 64},
           .is_global = 1,
           .port_num = route.port_num};
  if (!device.port.is_heard) ++route.grh.dgid.raw[15];
  return true;
}

void note(const Device& device, const ibv_qp& queue_pair, const ibv_qp_attr& given, int mask) {
  const std::lock_guard hold(state().mutex);
  std::vector<QueuePair>& all = state().notes.queue_pairs;
  auto found = std::ranges::find(all, queue_pair.qp_num, &QueuePair::number);
  if (found == all.end())
    found = all.insert(found, {device.port.lid, queue_pair.qp_num, queue_pair.qp_type, {}});
  const auto keep = [&](int bit, auto field) {
    if ((mask & bit) != 0) found->attributes.*field = given.*field;
  };
  keep(IBV_QP_STATE, &ibv_qp_attr::qp_state);
  keep(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  keep(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  keep(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  keep(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  keep(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  keep(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  keep(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  keep(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  keep(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  keep(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  keep(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  keep(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  keep(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
}

// Not in the state, because a lock would add to the counted cost of a message.
std::atomic<decltype(ibv_context_ops::post_send)> real_post_send;

// Soft-RoCE ignores a fence on a datagram, which is not valid.
int post_strictly(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  if (qp->qp_type == IBV_QPT_UD && (request->send_flags & IBV_SEND_FENCE) != 0) return EINVAL;
  return real_post_send.load()(qp, request, refused);
}

}  // namespace

void present(const Port& port) {
  const std::lock_guard hold(state().mutex);
  state().next = port;
}

Notes take_notes() {
  const std::lock_guard hold(state().mutex);
  return std::exchange(state().notes, {});
}

}  // namespace stand_in

using namespace stand_in;

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  ibv_gid gid{};
  ibv_query_gid(context, 1, kRealGidIndex, &gid);
  const std::lock_guard hold(state().mutex);
  state().devices[context] = {state().next, gid,
                              std::exchange(verbs_get_ctx(context)->query_port, query_port)};
  real_post_send = std::exchange(context->ops.post_send, post_strictly);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int result = REAL(ibv_query_device)(context, device_attr);
  device_attr->local_ca_ack_delay = device_of(context).port.ack_delay;
  return result;
}

// What programs built against older headers call.
int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const int result = REAL(ibv_query_port)(context, port_num, port_attr);
  disguise(device_of(context).port, *reinterpret_cast<ibv_port_attr*>(port_attr));
  return result;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  if (!device_of(context).port.infiniband) return REAL(ibv_query_pkey)(context, port_num, index, pkey);
  if (static_cast<size_t>(index) >= std::size(kPkeys)) return -1;
  *pkey = htobe16(index == 0 ? device_of(context).port.first_pkey : kPkeys[index]);
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries, uint32_t flags,
                             size_t entry_size) {
  if (!device_of(context).port.reads_gid_table) return -EOPNOTSUPP;
  const ssize_t count = REAL(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);
  if (count <= 0 || !device_of(context).port.infiniband) return count;
  entries->gid_type = IBV_GID_TYPE_IB;
  entries->ndev_ifindex = 0;
  return 1;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Device device = device_of(qp->context);
  note(device, *qp, *attr, attr_mask);
  ibv_qp_attr translated = *attr;
  translated.pkey_index = 0;
  if ((attr_mask & IBV_QP_AV) != 0 && !translate(device, translated.ah_attr)) return EINVAL;
  return REAL(ibv_modify_qp)(qp, &translated, attr_mask);
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  const Device device = device_of(pd->context);
  {
    const std::lock_guard hold(state().mutex);
    state().notes.handles.push_back({device.port.lid, *attr});
  }
  ibv_ah_attr translated = *attr;
  if (translate(device, translated)) return REAL(ibv_create_ah)(pd, &translated);
  errno = EINVAL;
  return nullptr;
}
