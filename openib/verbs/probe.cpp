#include "openib/verbs/probe.h"

#include <algorithm>

#include "dapl/base/settings.h"
#include "openib/verbs/optional_call.h"

namespace dapl::verbs {
namespace {

class Prober {
 public:
  explicit Prober(const Port& port)
      : port_(port),
        domain_(ibv_alloc_pd(port.context()), "ibv_alloc_pd"),
        queue_(ibv_create_cq(port.context(), 2, nullptr, nullptr, 0), "ibv_create_cq") {}

  // No attribute gives it, so this bisects. Some drivers take any size, and then answer with a smaller one.
  uint32_t largest_inline_size(uint32_t wanted) const {
    uint32_t granted = wanted;
    if (try_queue_pair(IBV_QPT_RC, granted)) return std::min(granted, wanted);
    uint32_t taken = 0;
    for (uint32_t refused = wanted; refused - taken > 1;) {
      const uint32_t middle = granted = taken + (refused - taken) / 2;
      (try_queue_pair(IBV_QPT_RC, granted) && granted >= middle ? taken : refused) = middle;
    }
    granted = taken;
    if (!try_queue_pair(IBV_QPT_RC, granted)) throw verbs_error("ibv_create_qp", errno);
    return taken;
  }

  bool has_datagrams() const {
    uint32_t inline_size = 0;
    return !port_.is_iwarp() && works(try_queue_pair(IBV_QPT_UD, inline_size), "ibv_create_qp");
  }

  bool has_windows(ibv_mw_type type, unsigned flags) const {
    return (port_.device_attributes().device_cap_flags & flags) != 0 &&
           works(OwnedMw(ibv_alloc_mw(domain_.get(), type)), "ibv_alloc_mw");
  }

  // mlx5 answers only for a queue pair in RTS. The drivers in software have no answer, nor have iWARP's.
  bool has_data_in_order(const PortChoices& choices) const {
    auto* const query = optional_call<int(ibv_qp*, ibv_wr_opcode, uint32_t)>("ibv_query_qp_data_in_order");
    if (query == nullptr || port_.is_iwarp() || port_.driver().moves_data_by_cpu) return false;
    uint32_t inline_size = 0;
    const OwnedQp pair = try_queue_pair(IBV_QPT_RC, inline_size);
    return pair && connect_to_itself(pair.get(), choices) && query(pair.get(), IBV_WR_RDMA_WRITE, 0) != 0;
  }

 private:
  // A shortage says nothing of what the device can do.
  template <class Made>
  static bool works(const Made& made, const char* operation) {
    if (!made && errno == ENOMEM) throw verbs_error(operation, errno);
    return static_cast<bool>(made);
  }

  // Sets `inline_size` to what the driver grants.
  OwnedQp try_queue_pair(ibv_qp_type type, uint32_t& inline_size) const {
    ibv_qp_init_attr attributes{.send_cq = queue_.get(),
                                .recv_cq = queue_.get(),
                                .cap = {.max_send_wr = 1,
                                        .max_recv_wr = 1,
                                        .max_send_sge = 1,
                                        .max_recv_sge = 1,
                                        .max_inline_data = inline_size},
                                .qp_type = type};
    OwnedQp pair(ibv_create_qp(domain_.get(), &attributes));
    inline_size = attributes.cap.max_inline_data;
    return pair;
  }

  bool connect_to_itself(ibv_qp* pair, const PortChoices& choices) const {
    ibv_qp_attr attributes{.path_mtu = choices.mtu,
                           .dest_qp_num = pair->qp_num,
                           .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = {.grh = {.dgid = choices.gid,
                                               .sgid_index = static_cast<uint8_t>(choices.gid_index),
                                               .hop_limit = 1},
                                       .dlid = port_.attributes().lid,
                                       .is_global = port_.needs_route_header(),
                                       .port_num = port_.number()},
                           .pkey_index = choices.pkey_index,
                           .port_num = port_.number()};
    const auto move_to = [&](ibv_qp_state state, int mask) {
      attributes.qp_state = state;
      return ibv_modify_qp(pair, &attributes, IBV_QP_STATE | mask) == 0;
    };
    return move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
           move_to(IBV_QPS_RTR, kReadyToReceiveMask) && move_to(IBV_QPS_RTS, kReadyToSendMask);
  }

  const Port& port_;
  OwnedPd domain_;
  OwnedCq queue_;
};

}  // namespace

Probe probe(const Port& port, const PortChoices& choices) {
  const Prober prober(port);
  return {.inline_size =
              prober.largest_inline_size(setting_if_set("DAPL_MAX_INLINE").value_or(choices.inline_size)),
          .data_in_order = prober.has_data_in_order(choices),
          .datagrams = prober.has_datagrams(),
          .type_1_windows = prober.has_windows(IBV_MW_TYPE_1, IBV_DEVICE_MEM_WINDOW),
          .type_2_windows = prober.has_windows(
              IBV_MW_TYPE_2, IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)};
}

}  // namespace dapl::verbs
