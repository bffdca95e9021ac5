/* Posting and polling. */
#include <sys/eventfd.h>

#include "test/cost/verbs/null_device/objects.h"

static __attribute__((cold, noinline)) void notify(struct cq* cq) {
  if (!__atomic_exchange_n(&cq->armed, false, __ATOMIC_SEQ_CST)) return;
  if (cq->ibv.channel && !__atomic_exchange_n(&cq->fired, true, __ATOMIC_ACQ_REL))
    eventfd_write(cq->ibv.channel->fd, 1);
}

/* `detail` is a request's place in its queue, or a receive's immediate data. */
static inline void complete(struct ibv_cq* queue, struct qp* qp, uint64_t wr_id, enum ibv_wc_opcode opcode,
                            enum ibv_wc_status status, uint32_t length, uint32_t detail, unsigned flags) {
  struct cq* cq = (struct cq*)queue;
  const uint32_t made = cq->made;
  if (unlikely(made - cq->polled > cq->mask)) {
    cq->overrun = true;
    return;
  }
  struct completion* entry = &cq->entries[made & cq->mask];
  entry->wr_id = wr_id;
  entry->qp = qp;
  entry->length = length;
  entry->detail = detail;
  entry->status = status;
  entry->opcode = opcode;
  entry->flags = flags;
  __atomic_store_n(&cq->made, made + 1, __ATOMIC_RELEASE);
  if (unlikely(cq->armed || cq->other_threads_arm)) notify(cq);
}

static inline bool allowed(struct ibv_pd* owner, uint32_t key, uint64_t address, uint32_t length,
                           unsigned access) {
  const struct region* region = &regions[key % MAX_MR];
  const uint64_t offset = address - (uintptr_t)region->ibv.addr;
  return region->ibv.lkey == key && region->ibv.pd == owner && (region->access & access) == access &&
         offset <= region->ibv.length && length <= region->ibv.length - offset;
}

/* Field by field, as a driver reads it: one wide load would stall on the caller's narrow stores. */
static inline struct ibv_sge segment(const volatile struct ibv_sge* list, int count) {
  return count == 1 ? (struct ibv_sge){list->addr, list->length, list->lkey} : (struct ibv_sge){0};
}

static inline void copy(uint64_t to, uint64_t from, uint32_t length) {
  if (length == 8) {
    memcpy((void*)(uintptr_t)to, (void*)(uintptr_t)from, 8);
  } else if (length != 0) {
    memcpy((void*)(uintptr_t)to, (void*)(uintptr_t)from, length);
  }
}

/* Takes the peer's oldest receive, for a send or for a write with immediate data. */
static inline enum ibv_wc_status deliver(struct qp* peer, const struct ibv_send_wr* wr, struct ibv_sge from) {
  struct receive_ring* ring = peer->receives;
  if (unlikely(ring->taken == __atomic_load_n(&ring->posted, __ATOMIC_ACQUIRE)))
    return IBV_WC_RNR_RETRY_EXC_ERR;
  const struct receive* receive = &ring->entries[ring->taken & ring->mask];
  const bool plain = wr->opcode == IBV_WR_SEND;
  enum ibv_wc_opcode opcode = IBV_WC_RECV;
  enum ibv_wc_status status = IBV_WC_SUCCESS;
  if (unlikely(wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)) {
    opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  } else if (unlikely(from.length > receive->sge.length)) {
    status = IBV_WC_LOC_LEN_ERR;
  } else if (unlikely(from.length != 0 && !allowed(ring->owner, receive->sge.lkey, receive->sge.addr,
                                                   from.length, IBV_ACCESS_LOCAL_WRITE))) {
    status = IBV_WC_LOC_PROT_ERR;
  } else {
    copy(receive->sge.addr, from.addr, from.length);
  }
  ring->taken++;
  complete(peer->ibv.recv_cq, peer, receive->wr_id, opcode, status, from.length, plain ? 0 : wr->imm_data,
           plain ? 0 : IBV_WC_WITH_IMM);
  return status == IBV_WC_SUCCESS ? IBV_WC_SUCCESS : IBV_WC_REM_OP_ERR;
}

static inline enum ibv_wc_status execute(struct qp* qp, const struct ibv_send_wr* wr, struct ibv_sge local) {
  if (unlikely(qp->ibv.state == IBV_QPS_ERR)) return IBV_WC_WR_FLUSH_ERR;
  const bool read = wr->opcode == IBV_WR_RDMA_READ;
  const bool needs_key = local.length != 0 && (read || !(wr->send_flags & IBV_SEND_INLINE));
  if (needs_key &&
      !allowed(qp->owner, local.lkey, local.addr, local.length, read ? IBV_ACCESS_LOCAL_WRITE : 0))
    return IBV_WC_LOC_PROT_ERR;
  struct qp* peer = queue_pairs[qp->peer_number];
  if (unlikely(!peer || peer->peer_number != qp->ibv.qp_num || peer->ibv.state == IBV_QPS_ERR))
    return IBV_WC_RETRY_EXC_ERR;
  if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM) return deliver(peer, wr, local);

  const unsigned access = read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  const uint64_t remote = wr->wr.rdma.remote_addr;
  if (unlikely(!(peer->access & access) ||
               (local.length != 0 && !allowed(peer->owner, wr->wr.rdma.rkey, remote, local.length, access))))
    return IBV_WC_REM_ACCESS_ERR;
  copy(read ? local.addr : remote, read ? remote : local.addr, local.length);
  return unlikely(wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) ? deliver(peer, wr, local) : IBV_WC_SUCCESS;
}

__attribute__((cold, noinline)) void enter_error_state(struct qp* qp) {
  struct receive_ring* ring = &qp->own_receives;
  struct cq* cq = (struct cq*)qp->ibv.recv_cq;
  qp->ibv.state = IBV_QPS_ERR;
  lock(&cq->lock); /* a connection manager's thread may flush too */
  for (; ring->taken != ring->posted; ring->taken++) {
    const uint64_t wr_id = ring->entries[ring->taken & ring->mask].wr_id;
    complete(&cq->ibv, qp, wr_id, IBV_WC_RECV, IBV_WC_WR_FLUSH_ERR, 0, 0, 0);
  }
  unlock(&cq->lock);
}

static __attribute__((flatten)) int null_post_send(struct ibv_qp* pair, struct ibv_send_wr* wr,
                                                   struct ibv_send_wr** refused) {
  static const uint8_t opcodes[] = {[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
                                    [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
                                    [IBV_WR_SEND] = IBV_WC_SEND,
                                    [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
                                    [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ};
  struct qp* qp = (struct qp*)pair;
  int error = 0;
  lock(&qp->send_lock);
  for (; wr; wr = wr->next) {
    const struct ibv_sge local = segment(wr->sg_list, wr->num_sge);
    const bool full = qp->sent - qp->retired >= qp->cap.max_send_wr;
    if (unlikely(full || pair->state < IBV_QPS_RTS || (unsigned)wr->num_sge > 1 ||
                 wr->opcode >= sizeof opcodes ||
                 ((wr->send_flags & IBV_SEND_INLINE) && local.length > qp->cap.max_inline_data))) {
      error = full ? ENOMEM : EINVAL;
      *refused = wr;
      break;
    }
    const enum ibv_wc_status status = execute(qp, wr, local);
    qp->sent++;
    if ((wr->send_flags & IBV_SEND_SIGNALED) || qp->signal_all || status != IBV_WC_SUCCESS)
      complete(pair->send_cq, qp, wr->wr_id, opcodes[wr->opcode], status, local.length, qp->sent, 0);
    if (unlikely(status != IBV_WC_SUCCESS)) enter_error_state(qp);
  }
  unlock(&qp->send_lock);
  return error;
}

static inline int add_receives(struct receive_ring* ring, struct ibv_recv_wr* wr,
                               struct ibv_recv_wr** refused) {
  int error = 0;
  lock(&ring->lock);
  for (; wr; wr = wr->next) {
    const bool full = ring->posted - ring->taken > ring->mask;
    if (unlikely(full || (unsigned)wr->num_sge > 1)) {
      error = full ? ENOMEM : EINVAL;
      *refused = wr;
      break;
    }
    struct receive* receive = &ring->entries[ring->posted & ring->mask];
    receive->wr_id = wr->wr_id;
    receive->sge = segment(wr->sg_list, wr->num_sge);
    __atomic_store_n(&ring->posted, ring->posted + 1, __ATOMIC_RELEASE);
  }
  unlock(&ring->lock);
  return error;
}

static int null_post_recv(struct ibv_qp* pair, struct ibv_recv_wr* wr, struct ibv_recv_wr** refused) {
  struct qp* qp = (struct qp*)pair;
  if (unlikely(pair->state == IBV_QPS_RESET || pair->srq)) {
    *refused = wr;
    return EINVAL;
  }
  const int error = add_receives(&qp->own_receives, wr, refused);
  if (unlikely(pair->state == IBV_QPS_ERR)) enter_error_state(qp);
  return error;
}

static int null_post_srq_recv(struct ibv_srq* srq, struct ibv_recv_wr* wr, struct ibv_recv_wr** refused) {
  return add_receives(&((struct srq*)srq)->ring, wr, refused);
}

static inline const struct completion* next_completion(struct cq* cq) {
  if (cq->polled == __atomic_load_n(&cq->made, __ATOMIC_ACQUIRE)) return NULL;
  const struct completion* entry = &cq->entries[cq->polled++ & cq->mask];
  if (!(entry->opcode & IBV_WC_RECV)) entry->qp->retired = entry->detail;
  return entry;
}

static int null_poll_cq(struct ibv_cq* queue, int most, struct ibv_wc* wc) {
  struct cq* cq = (struct cq*)queue;
  int count = 0;
  lock(&cq->lock);
  for (const struct completion* entry; count < most && (entry = next_completion(cq)); count++, wc++) {
    wc->wr_id = entry->wr_id;
    wc->status = entry->status;
    wc->opcode = entry->opcode;
    wc->byte_len = entry->length;
    wc->imm_data = entry->detail;
    wc->qp_num = entry->qp->ibv.qp_num;
    wc->wc_flags = entry->flags;
  }
  unlock(&cq->lock);
  return unlikely(cq->overrun) ? -1 : count;
}

static int null_next_poll(struct ibv_cq_ex* queue) {
  struct cq* cq = (struct cq*)queue;
  if (!(cq->current = next_completion(cq))) return cq->overrun ? EOVERFLOW : ENOENT;
  queue->wr_id = cq->current->wr_id;
  queue->status = cq->current->status;
  return 0;
}

static void null_end_poll(struct ibv_cq_ex* queue) {
  struct cq* cq = (struct cq*)queue;
  if (!cq->single_threaded) unlock(&cq->lock);
}

static int null_start_poll(struct ibv_cq_ex* queue, struct ibv_poll_cq_attr* attributes) {
  struct cq* cq = (struct cq*)queue;
  (void)attributes;
  if (!cq->single_threaded) lock(&cq->lock);
  const int error = null_next_poll(queue);
  if (error) null_end_poll(queue);
  return error;
}

static const struct completion* current(struct ibv_cq_ex* queue) { return ((struct cq*)queue)->current; }
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex* queue) { return current(queue)->opcode; }
static uint32_t read_byte_len(struct ibv_cq_ex* queue) { return current(queue)->length; }
static __be32 read_imm_data(struct ibv_cq_ex* queue) { return current(queue)->detail; }
static uint32_t read_qp_num(struct ibv_cq_ex* queue) { return current(queue)->qp->ibv.qp_num; }
static unsigned read_wc_flags(struct ibv_cq_ex* queue) { return current(queue)->flags; }

static int null_req_notify_cq(struct ibv_cq* queue, int solicited_only) {
  (void)solicited_only;
  __atomic_store_n(&((struct cq*)queue)->armed, true, __ATOMIC_SEQ_CST);
  return 0;
}

void add_data_calls(struct ibv_context_ops* calls) {
  calls->post_send = null_post_send;
  calls->post_recv = null_post_recv;
  calls->post_srq_recv = null_post_srq_recv;
  calls->poll_cq = null_poll_cq;
  calls->req_notify_cq = null_req_notify_cq;
}

void add_extended_poll_calls(struct ibv_cq_ex* queue) {
  queue->start_poll = null_start_poll;
  queue->next_poll = null_next_poll;
  queue->end_poll = null_end_poll;
  queue->read_opcode = read_opcode;
  queue->read_byte_len = read_byte_len;
  queue->read_imm_data = read_imm_data;
  queue->read_qp_num = read_qp_num;
  queue->read_wc_flags = read_wc_flags;
}
