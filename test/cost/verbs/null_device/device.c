/* Finding, opening and querying the device. */
#include <endian.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "test/cost/verbs/null_device/objects.h"

static const uint64_t GUID = 0x0002c90300000001;

static struct ibv_device device = {.node_type = IBV_NODE_CA,
                                   .transport_type = IBV_TRANSPORT_IB,
                                   .name = "null0",
                                   .dev_name = "null0",
                                   .ibdev_path = "/nonexistent"};

struct ibv_device** ibv_get_device_list(int* count) {
  static struct ibv_device* list[] = {&device, NULL};
  if (count) *count = 1;
  return list;
}

struct ibv_context* ibv_open_device(struct ibv_device* opened) {
  struct verbs_context* extended = NEW(struct verbs_context);
  extended->sz = sizeof *extended;
  extended->context = (struct ibv_context){.device = opened,
                                           .cmd_fd = eventfd(0, EFD_CLOEXEC),
                                           .async_fd = eventfd(0, EFD_CLOEXEC),
                                           .num_comp_vectors = 1,
                                           .abi_compat = __VERBS_ABI_IS_EXTENDED};
  add_object_calls(extended);
  add_data_calls(&extended->context.ops);
  return &extended->context;
}

int ibv_close_device(struct ibv_context* context) {
  close(context->cmd_fd);
  close(context->async_fd);
  release(verbs_get_ctx(context), sizeof(struct verbs_context));
  return 0;
}

/* It gives Mellanox as its vendor, so that a provider takes the path that it takes on mlx5. */
int ibv_query_device(struct ibv_context* context, struct ibv_device_attr* attributes) {
  (void)context;
  *attributes = (struct ibv_device_attr){.fw_ver = "1.0",
                                         .node_guid = htobe64(GUID),
                                         .max_mr_size = UINT64_MAX,
                                         .vendor_id = 0x02c9,
                                         .max_qp = MAX_QP - 1,
                                         .max_qp_wr = MAX_WR,
                                         .max_sge = 1,
                                         .max_sge_rd = 1,
                                         .max_cq = MAX_QP,
                                         .max_cqe = MAX_CQE,
                                         .max_mr = MAX_MR,
                                         .max_pd = MAX_QP,
                                         .max_qp_rd_atom = 16,
                                         .max_qp_init_rd_atom = 16,
                                         .max_res_rd_atom = 16 * MAX_QP,
                                         .max_srq = MAX_QP,
                                         .max_srq_wr = MAX_WR,
                                         .max_srq_sge = 1,
                                         .max_pkeys = 1,
                                         .phys_port_cnt = 1};
  return 0;
}

/* Old callers have a shorter structure, which ends with the link layer. */
int ibv_query_port(struct ibv_context* context, uint8_t port, struct _compat_ibv_port_attr* attributes) {
  static const struct ibv_port_attr active = {.state = IBV_PORT_ACTIVE,
                                              .max_mtu = IBV_MTU_4096,
                                              .active_mtu = IBV_MTU_4096,
                                              .gid_tbl_len = 1,
                                              .max_msg_sz = 1 << 30,
                                              .pkey_tbl_len = 1,
                                              .lid = 1,
                                              .link_layer = IBV_LINK_LAYER_INFINIBAND};
  (void)context;
  if (port != 1) return EINVAL;
  memcpy(attributes, &active, offsetof(struct ibv_port_attr, link_layer) + 1);
  return 0;
}

int ibv_query_gid(struct ibv_context* context, uint8_t port, int index, union ibv_gid* gid) {
  (void)context;
  gid->global.subnet_prefix = htobe64(0xfe80000000000000);
  gid->global.interface_id = htobe64(GUID);
  return port == 1 && index == 0 ? 0 : -1;
}

int ibv_query_pkey(struct ibv_context* context, uint8_t port, int index, __be16* key) {
  (void)context;
  *key = 0xffff;
  return port == 1 && index == 0 ? 0 : -1;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
void ibv_free_device_list(struct ibv_device** list) {}
const char* ibv_get_device_name(struct ibv_device* named) { return named->name; }
__be64 ibv_get_device_guid(struct ibv_device* named) { return htobe64(GUID); }
int ibv_fork_init(void) { return 0; }
int ibv_dontfork_range(void* start, size_t size) { return 0; }
int ibv_dofork_range(void* start, size_t size) { return 0; }
struct ibv_ah* ibv_create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attributes) {
  return refuse(EOPNOTSUPP);
}
int ibv_destroy_ah(struct ibv_ah* ah) { return EINVAL; }
int ibv_get_async_event(struct ibv_context* context, struct ibv_async_event* event) {
  return errno = EAGAIN, -1;
}
void ibv_ack_async_event(struct ibv_async_event* event) {}
const char* ibv_event_type_str(enum ibv_event_type type) { return "event"; }
const char* ibv_port_state_str(enum ibv_port_state state) { return "active"; }
const char* ibv_wc_status_str(enum ibv_wc_status status) { return status ? "failure" : "success"; }
