#include "openib/verbs/description.h"

#include <algorithm>
#include <charconv>
#include <cstdio>

namespace dapl::verbs {
namespace {

// Backlogs and further completion queues make these depths usable on any device.
constexpr DAT_COUNT kQueueDepth = 1 << 16;
constexpr DAT_COUNT kEvdLength = 1 << 17;

// Connection messages carry read depths in a byte, and librdmacm gives 255 a meaning of its own.
constexpr int kMostReads = 254;

// "fe80:0000:..."
std::string in_groups(const void* data, size_t size) {
  const auto* bytes = static_cast<const unsigned char*>(data);
  std::string text;
  for (size_t i = 0; i < size; i += 2) {
    std::array<char, 8> group{};
    std::snprintf(group.data(), group.size(), "%s%02x%02x", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
    text += group.data();
  }
  return text;
}

// "16.35.2000" gives 16 and 35.
void set_firmware_version(DAT_IA_ATTR& limits, std::string_view text) {
  const char* end = text.data() + text.size();
  const char* dot = std::from_chars(text.data(), end, limits.firmware_version_major).ptr;
  if (dot != end) std::from_chars(dot + 1, end, limits.firmware_version_minor);
}

DAT_IA_ATTR limits_of(const Port& port) {
  const ibv_device_attr& device = port.device_attributes();
  DAT_IA_ATTR limits{};
  std::snprintf(limits.vendor_name, sizeof limits.vendor_name, "0x%06x", device.vendor_id);
  limits.hardware_version_major = device.hw_ver;
  set_firmware_version(limits, device.fw_ver);

  limits.max_eps = device.max_qp;
  // On iWARP no receive can wait in a backlog, since a message that finds none breaks its connection.
  const auto usable_depth = [&](int devices) {
    return port.is_iwarp() ? std::min({devices, device.max_cqe, kQueueDepth}) : kQueueDepth;
  };
  limits.max_dto_per_ep = usable_depth(device.max_qp_wr);
  limits.max_evds = device.max_cq;
  limits.max_evd_qlen = std::max(device.max_cqe, kEvdLength);
  limits.max_pzs = device.max_pd;
  limits.max_lmrs = device.max_mr;
  limits.max_lmr_block_size = std::min<uint64_t>(device.max_mr_size, UINT32_MAX);
  limits.max_lmr_virtual_address = limits.max_rmr_target_address = UINTPTR_MAX;
  limits.max_message_size = limits.max_rdma_size = port.attributes().max_msg_sz;

  const int segments = device.max_sge;
  limits.max_iov_segments_per_dto = limits.max_iov_segments_per_rdma_write = segments;
  limits.max_iov_segments_per_rdma_read =
      port.is_iwarp() ? 1 : std::min(segments, device.max_sge_rd > 0 ? device.max_sge_rd : segments);
  if (device.max_srq > 0 && device.max_srq_wr > 0 && device.max_srq_sge > 0) {
    limits.max_srqs = device.max_srq;
    limits.max_ep_per_srq = device.max_qp;
    limits.max_recv_per_srq = usable_depth(device.max_srq_wr);
  }

  limits.max_rdma_read_per_ep_in = std::min(device.max_qp_rd_atom, kMostReads);
  limits.max_rdma_read_per_ep_out = std::min(device.max_qp_init_rd_atom, kMostReads);
  limits.max_rdma_read_per_ep_in_guaranteed = limits.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
  return limits;
}

struct CounterFile {
  DAT_IA_COUNTERS counter;
  const char* path;
};

// The diagnostic counters go by the names that mlx4, mlx5 and soft-RoCE give them, in that order.
constexpr CounterFile kCounterFiles[] = {
    {DCNT_IA_LNK_ERR_RCV, "counters/port_rcv_errors"},
    {DCNT_IA_LNK_ERR_RCV_REM_PHYS, "counters/port_rcv_remote_physical_errors"},
    {DCNT_IA_LNK_ERR_RCV_CONSTRAINT, "counters/port_rcv_constraint_errors"},
    {DCNT_IA_LNK_ERR_XMT_DISCARDS, "counters/port_xmit_discards"},
    {DCNT_IA_LNK_ERR_XMT_CONTRAINT, "counters/port_xmit_constraint_errors"},
    {DCNT_IA_LNK_ERR_INTEGRITY, "counters/local_link_integrity_errors"},
    {DCNT_IA_LNK_ERR_EXC_BUF_OVERRUN, "counters/excessive_buffer_overrun_errors"},
    {DCNT_IA_LNK_WARN_RCV_SW_RELAY, "counters/port_rcv_switch_relay_errors"},
    {DCNT_IA_LNK_WARN_XMT_WAIT, "counters/port_xmit_wait"},
    {DCNT_IA_DIAG_ERR_RQ_RAE, "hw_counters/rq_num_rae"},
    {DCNT_IA_DIAG_ERR_RQ_RAE, "hw_counters/resp_remote_access_errors"},
    {DCNT_IA_DIAG_ERR_RQ_OOS, "hw_counters/rq_num_oos"},
    {DCNT_IA_DIAG_ERR_RQ_OOS, "hw_counters/out_of_sequence"},
    {DCNT_IA_DIAG_ERR_RQ_OOS, "hw_counters/out_of_seq_request"},
    {DCNT_IA_DIAG_ERR_RQ_RIRE, "hw_counters/rq_num_rire"},
    {DCNT_IA_DIAG_ERR_RQ_UDSDPRD, "hw_counters/rq_num_udsdprd"},
    {DCNT_IA_DIAG_ERR_SQ_RAE, "hw_counters/sq_num_rae"},
    {DCNT_IA_DIAG_ERR_SQ_RAE, "hw_counters/req_remote_access_errors"},
    {DCNT_IA_DIAG_ERR_SQ_OOS, "hw_counters/sq_num_oos"},
    {DCNT_IA_DIAG_ERR_SQ_OOS, "hw_counters/packet_seq_err"},
    {DCNT_IA_DIAG_ERR_SQ_OOS, "hw_counters/rcvd_seq_err"},
    {DCNT_IA_DIAG_ERR_SQ_RIRE, "hw_counters/sq_num_rire"},
    {DCNT_IA_DIAG_ERR_SQ_RIRE, "hw_counters/req_remote_invalid_request"},
    {DCNT_IA_DIAG_ERR_SQ_RREE, "hw_counters/sq_num_rree"},
    {DCNT_IA_DIAG_ERR_SQ_RREE, "hw_counters/req_rnr_retries_exceeded"},
    {DCNT_IA_DIAG_ERR_SQ_RREE, "hw_counters/retry_rnr_exceeded_err"},
    {DCNT_IA_DIAG_ERR_SQ_TREE, "hw_counters/sq_num_tree"},
    {DCNT_IA_DIAG_ERR_SQ_TREE, "hw_counters/req_transport_retries_exceeded"},
    {DCNT_IA_DIAG_ERR_SQ_TREE, "hw_counters/retry_exceeded_err"},
};

}  // namespace

const char* state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_DOWN: return "DOWN";
    case IBV_PORT_INIT: return "INIT";
    case IBV_PORT_ARMED: return "ARMED";
    case IBV_PORT_ACTIVE: return "ACTIVE";
    case IBV_PORT_ACTIVE_DEFER: return "DEFER";
    default: return "UNKNOWN";
  }
}

DeviceInfo describe(const Port& port, const PortChoices& choices, const Probe& probed) {
  const ibv_device_attr& device = port.device_attributes();
  DeviceInfo info{.limits = limits_of(port),
                  .datagram_size = probed.datagrams ? mtu_bytes(choices.mtu) : 0,
                  .datagram_depth = std::min(device.max_qp_wr, device.max_cqe),
                  .shared_queue_segments = device.max_srq_sge,
                  .atomics = device.atomic_cap != IBV_ATOMIC_NONE && !port.is_iwarp(),
                  .immediate_data = !port.is_iwarp(),
                  .zone_windows = probed.type_1_windows,
                  .endpoint_windows = probed.type_2_windows,
                  .disconnect_overtakes = !port.is_iwarp(),
                  .device_name = port.device_name(),
                  .node_guid = in_groups(&device.node_guid, sizeof device.node_guid),
                  .gid = in_groups(&choices.gid, sizeof choices.gid),
                  .port_number = port.number(),
                  .mtu = mtu_bytes(choices.mtu),
                  .data_in_order = probed.data_in_order,
                  .further_attributes = {{"DAT_IB_MAX_INLINE", std::to_string(probed.inline_size)},
                                         {"DAT_IB_ACTIVE_SENDS_FIRST", port.is_iwarp() ? "TRUE" : "FALSE"}}};
  // mlx4 reports no limit on windows, which share a table with regions.
  if (info.zone_windows || info.endpoint_windows)
    info.limits.max_rmrs = device.max_mw > 0 ? device.max_mw : device.max_mr;
  return info;
}

void read_counters(const Port& port, CounterValues& totals) {
  for (const CounterFile& file : kCounterFiles) {
    const std::string text = port.read_file(file.path);
    std::from_chars(text.data(), text.data() + text.size(), totals[file.counter]);
  }
}

}  // namespace dapl::verbs
