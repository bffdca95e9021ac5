#include "test/cost/verbs/ends.h"

#include <arpa/inet.h>
#include <string.h>

#include "test/cost/verbs/transfers.h"

bool bare;

static struct {
  DAT_IA_HANDLE ia;
  DAT_PZ_HANDLE pz;
  DAT_EVD_HANDLE requests, connections;
  DAT_IA_ADDRESS_PTR address;
  DAT_CONN_QUAL qualifier;
  struct ibv_context* context;
  struct ibv_pd* pd;
  int listener;
  struct sockaddr_in listener_address;
} adapter;

void open_device(void) {
  if (bare) {
    struct ibv_device** list = ibv_get_device_list(NULL);
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    CHECK(list && list[0] && strcmp(ibv_get_device_name(list[0]), "null0") == 0);
    CHECK(adapter.context = ibv_open_device(list[0]));
    ibv_free_device_list(list);
    CHECK(ibv_query_device(adapter.context, &device) == 0 && ibv_query_port(adapter.context, 1, &port) == 0);
  } else {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT(dat_ia_open("null", 16, &async, &adapter.ia));
  }
}

void close_device(void) {
  if (bare) {
    CHECK(ibv_close_device(adapter.context) == 0);
  } else {
    DAT(dat_ia_close(adapter.ia, DAT_CLOSE_ABRUPT_FLAG));
  }
}

void open_and_listen(void) {
  open_device();
  if (bare) {
    struct sockaddr* address = (struct sockaddr*)&adapter.listener_address;
    socklen_t size = sizeof adapter.listener_address;
    adapter.listener_address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(adapter.pd = ibv_alloc_pd(adapter.context));
    adapter.listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(adapter.listener, address, size) == 0 && listen(adapter.listener, 16) == 0);
    CHECK(getsockname(adapter.listener, address, &size) == 0);
    return;
  }
  DAT_IA_ATTR attributes;
  DAT_PSP_HANDLE psp;
  DAT(dat_ia_query(adapter.ia, NULL, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
  adapter.address = attributes.ia_address_ptr;
  CHECK(((struct sockaddr_in*)adapter.address)->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  DAT(dat_pz_create(adapter.ia, &adapter.pz));
  DAT(dat_evd_create(adapter.ia, 64, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &adapter.requests));
  DAT(dat_evd_create(adapter.ia, 64, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &adapter.connections));
  adapter.qualifier = 20000;
  while (dat_psp_create(adapter.ia, adapter.qualifier, adapter.requests, DAT_PSP_CONSUMER_FLAG, &psp))
    CHECK(++adapter.qualifier < 21000);
}

struct memory register_words(uint64_t* words, size_t count) {
  struct memory memory = {.words = words};
  if (bare) {
    CHECK(memory.mr =
              ibv_reg_mr(adapter.pd, words, 8 * count, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    memory.local_key = memory.mr->lkey;
    memory.remote_key = memory.mr->rkey;
  } else {
    DAT_VLEN length;
    DAT_VADDR address;
    DAT(dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = words}, 8 * count,
                       adapter.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &memory.lmr, &memory.local_key,
                       &memory.remote_key, &length, &address));
  }
  return memory;
}

struct memory new_memory(size_t words) {
  return register_words(pages(8 * words), words);
}

void deregister(struct memory memory) {
  CHECK(bare ? ibv_dereg_mr(memory.mr) == 0 : dat_lmr_free(memory.lmr) == DAT_SUCCESS);
}

static struct queue* new_queue(int length) {
  struct queue* queue = pages(sizeof *queue);
  if (bare) {
    struct ibv_td* td = ibv_alloc_td(adapter.context, &(struct ibv_td_init_attr){0});
    struct ibv_parent_domain_init_attr parent = {.pd = adapter.pd, .td = td};
    CHECK(queue->parent_domain = td ? ibv_alloc_parent_domain(adapter.context, &parent) : adapter.pd);
    CHECK(queue->channel = ibv_create_comp_channel(adapter.context));
    CHECK(queue->cq = ibv_create_cq(adapter.context, length, NULL, queue->channel, 0));
  } else {
    DAT(dat_evd_create(adapter.ia, length, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &queue->evd));
  }
  return queue;
}

static void* new_srq(void) {
  void* srq;
  if (bare) {
    CHECK(srq = ibv_create_srq(adapter.pd,
                               &(struct ibv_srq_init_attr){.attr = {.max_wr = DEPTH, .max_sge = 1}}));
  } else {
    DAT(dat_srq_create(adapter.ia, adapter.pz, &(DAT_SRQ_ATTR){.max_recv_dtos = DEPTH, .max_recv_iov = 1},
                       &srq));
  }
  return srq;
}

static void move_to(struct end* end, enum ibv_qp_state state, uint32_t peer) {
  struct ibv_qp_attr attributes = {
      .qp_state = state, .dest_qp_num = peer, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
  const int mask = state == IBV_QPS_INIT ? IBV_QP_ACCESS_FLAGS : state == IBV_QPS_RTR ? IBV_QP_DEST_QPN : 0;
  CHECK(ibv_modify_qp(end->handle, &attributes, IBV_QP_STATE | mask) == 0);
}

void create_endpoint(struct end* end, int depth) {
  if (bare) {
    struct ibv_qp_init_attr init = {.send_cq = end->sent->cq,
                                    .recv_cq = end->received->cq,
                                    .srq = end->srq,
                                    .cap = {depth, depth, 1, 1, 64},
                                    .qp_type = IBV_QPT_RC};
    CHECK(end->handle = ibv_create_qp(end->sent->parent_domain, &init));
    move_to(end, IBV_QPS_INIT, 0);
    return;
  }
  DAT_EP_ATTR attributes = {.service_type = DAT_SERVICE_TYPE_RC,
                            .max_message_size = 1 << 20,
                            .max_rdma_size = 1 << 20,
                            .max_recv_dtos = depth,
                            .max_request_dtos = depth,
                            .max_recv_iov = 1,
                            .max_request_iov = 1,
                            .max_rdma_read_in = 4,
                            .max_rdma_read_out = 4,
                            .max_rdma_read_iov = 1,
                            .max_rdma_write_iov = 1};
  if (end->srq) {
    DAT(dat_ep_create_with_srq(adapter.ia, adapter.pz, end->received->evd, end->sent->evd,
                               adapter.connections, end->srq, &attributes, &end->handle));
  } else {
    DAT(dat_ep_create(adapter.ia, adapter.pz, end->received->evd, end->sent->evd, adapter.connections,
                      &attributes, &end->handle));
  }
}

void free_endpoint(struct end* end) {
  CHECK(bare ? ibv_destroy_qp(end->handle) == 0 : dat_ep_free(end->handle) == DAT_SUCCESS);
}

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected) {
  DAT_EVENT event;
  DAT_COUNT more;
  DAT(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
  CHECK(event.event_number == expected);
  return event;
}

/* One message of the bare handshake: `from` tells `to` its number. */
static uint32_t tell(struct end* from, struct end* to) {
  uint32_t number = ((struct ibv_qp*)from->handle)->qp_num;
  CHECK(send(from->socket, &number, 4, 0) == 4 && recv(to->socket, &number, 4, MSG_WAITALL) == 4);
  return number;
}

/* The bare way makes the three trips of socket CM, on one thread. */
void connect_ends(struct end* a, struct end* b) {
  if (bare) {
    a->socket = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(a->socket, (struct sockaddr*)&adapter.listener_address, sizeof adapter.listener_address) ==
          0);
    CHECK((b->socket = accept(adapter.listener, NULL, NULL)) >= 0);
    move_to(b, IBV_QPS_RTR, tell(a, b));
    move_to(b, IBV_QPS_RTS, 0);
    move_to(a, IBV_QPS_RTR, tell(b, a));
    move_to(a, IBV_QPS_RTS, 0);
    tell(a, b);
    return;
  }
  DAT(dat_ep_connect(a->handle, adapter.address, adapter.qualifier, TIMEOUT_US, 0, NULL, DAT_QOS_BEST_EFFORT,
                     0));
  const DAT_EVENT request = await(adapter.requests, DAT_CONNECTION_REQUEST_EVENT);
  DAT(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, b->handle, 0, NULL));
  for (int i = 0; i < 2; i++) await(adapter.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void disconnect_ends(struct end* a, struct end* b) {
  if (bare) {
    move_to(a, IBV_QPS_ERR, 0);
    move_to(b, IBV_QPS_ERR, 0);
    CHECK(close(a->socket) == 0 && close(b->socket) == 0);
    return;
  }
  DAT(dat_ep_disconnect(a->handle, DAT_CLOSE_ABRUPT_FLAG));
  for (int i = 0; i < 2; i++) await(adapter.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void attach_and_connect(struct traffic* traffic, int count, int words_each, int depth) {
  const struct memory memory = traffic->memory = new_memory(count * words_each);
  for (int i = 0; i < count; i++) {
    struct end* end = &traffic->ends[i];
    end->words = memory.words + i * words_each;
    end->local_key = memory.local_key;
    end->remote_key = memory.remote_key;
    create_endpoint(end, depth);
    for (int slot = 0; slot < POSTED; slot++) post_receive(end, slot);
    if (i % 2) connect_ends(end - 1, end);
  }
}

struct traffic separate_ends(int count, bool with_srq) {
  struct traffic traffic = {.ends = pages(count * sizeof(struct end))};
  for (int i = 0; i < count; i++) {
    traffic.ends[i] = (struct end){
        .sent = new_queue(DEPTH), .received = new_queue(DEPTH), .srq = with_srq ? new_srq() : NULL};
  }
  attach_and_connect(&traffic, count, 2 * BURST, DEPTH);
  return traffic;
}

struct traffic sharing_ends(int count, int depth) {
  struct traffic traffic = {.ends = pages(count * sizeof(struct end))};
  struct queue *sent = new_queue(count * depth), *received = new_queue(count * depth);
  for (int i = 0; i < count; i++) traffic.ends[i] = (struct end){.sent = sent, .received = received};
  return traffic;
}
