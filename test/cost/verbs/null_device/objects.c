/* Making, changing and destroying the device's objects. */
#include "test/cost/verbs/null_device/objects.h"

#include <sys/eventfd.h>
#include <unistd.h>

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards these, and each channel's list */
struct qp* queue_pairs[MAX_QP];
struct region regions[MAX_MR];

static uint32_t mask_for(uint32_t entries) {
  return entries < 2 ? 0 : UINT32_MAX >> __builtin_clz(entries - 1);
}

static void init_lock(struct lock* lock, bool needed) {
  pthread_spin_init(&lock->spin, PTHREAD_PROCESS_PRIVATE);
  lock->needed = needed;
}

/* ---- Domains and regions ---- */

struct ibv_pd* ibv_alloc_pd(struct ibv_context* context) {
  struct domain* domain = NEW(struct domain);
  domain->ibv.context = context;
  return domain->owner = &domain->ibv;
}

int ibv_dealloc_pd(struct ibv_pd* pd) {
  release(pd, sizeof(struct domain));
  return 0;
}

static struct ibv_td* alloc_td(struct ibv_context* context, struct ibv_td_init_attr* attributes) {
  (void)attributes;
  struct ibv_td* td = NEW(struct ibv_td);
  td->context = context;
  return td;
}

static int dealloc_td(struct ibv_td* td) {
  release(td, sizeof *td);
  return 0;
}

static struct ibv_pd* alloc_parent_domain(struct ibv_context* context,
                                          struct ibv_parent_domain_init_attr* attributes) {
  struct domain* domain = (struct domain*)ibv_alloc_pd(context);
  domain->owner = attributes->pd;
  domain->one_thread = attributes->td != NULL;
  return &domain->ibv;
}

struct ibv_mr* ibv_reg_mr(struct ibv_pd* pd, void* address, size_t length, int access) {
  static uint32_t key;
  struct region* region = NULL;
  pthread_mutex_lock(&table_mutex);
  for (int tries = 0; tries < MAX_MR && !region; tries++) {
    if (regions[++key % MAX_MR].ibv.pd) continue;
    region = &regions[key % MAX_MR];
    region->ibv = (struct ibv_mr){.context = pd->context,
                                  .pd = ((struct domain*)pd)->owner,
                                  .addr = address,
                                  .length = length,
                                  .lkey = key,
                                  .rkey = key};
    region->access = access;
  }
  pthread_mutex_unlock(&table_mutex);
  return region ? &region->ibv : refuse(ENOMEM);
}

int ibv_dereg_mr(struct ibv_mr* mr) {
  __atomic_store_n(&mr->pd, NULL, __ATOMIC_RELEASE);
  return 0;
}

/* ---- Completion queues and their channels ---- */

struct ibv_comp_channel* ibv_create_comp_channel(struct ibv_context* context) {
  const int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  if (fd < 0) return NULL;
  struct channel* channel = NEW(struct channel);
  channel->ibv = (struct ibv_comp_channel){.context = context, .fd = fd};
  return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel* channel) {
  if (((struct channel*)channel)->queues) return EBUSY;
  close(channel->fd);
  release(channel, sizeof(struct channel));
  return 0;
}

static size_t ring_size(const struct cq* cq) { return (cq->mask + (size_t)1) * sizeof *cq->entries; }

struct ibv_cq* ibv_create_cq(struct ibv_context* context, int entries, void* cq_context,
                             struct ibv_comp_channel* channel, int vector) {
  if (entries < 1 || entries > MAX_CQE || vector != 0) return refuse(EINVAL);
  struct cq* cq = NEW(struct cq);
  cq->mask = mask_for(entries);
  cq->entries = allocate(ring_size(cq));
  cq->ibv =
      (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cq->mask + 1};
  init_lock(&cq->lock, true);
  cq->other_threads_arm = getenv("NULL_DEVICE_WAITERS") != NULL;
  if (channel) {
    pthread_mutex_lock(&table_mutex);
    cq->next_on_channel = ((struct channel*)channel)->queues;
    ((struct channel*)channel)->queues = cq;
    pthread_mutex_unlock(&table_mutex);
  }
  return &cq->ibv;
}

static struct ibv_cq_ex* create_cq_ex(struct ibv_context* context, struct ibv_cq_init_attr_ex* init) {
  struct cq* cq =
      (struct cq*)ibv_create_cq(context, init->cqe, init->cq_context, init->channel, init->comp_vector);
  if (!cq) return NULL;
  cq->single_threaded =
      (init->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) && (init->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
  add_extended_poll_calls(&cq->extended);
  return &cq->extended;
}

int ibv_resize_cq(struct ibv_cq* queue, int entries) {
  struct cq* cq = (struct cq*)queue;
  if (entries > MAX_CQE) return EINVAL;
  if (entries <= queue->cqe) return 0;
  const uint32_t mask = mask_for(entries);
  struct completion* ring = allocate((mask + (size_t)1) * sizeof *ring);
  lock(&cq->lock);
  for (uint32_t i = cq->polled; i != cq->made; i++) ring[i & mask] = cq->entries[i & cq->mask];
  release(cq->entries, ring_size(cq));
  cq->entries = ring;
  cq->mask = mask;
  queue->cqe = mask + 1;
  unlock(&cq->lock);
  return 0;
}

int ibv_destroy_cq(struct ibv_cq* queue) {
  struct cq* cq = (struct cq*)queue;
  if (queue->channel) {
    pthread_mutex_lock(&table_mutex);
    struct cq** link = &((struct channel*)queue->channel)->queues;
    while (*link != cq) link = &(*link)->next_on_channel;
    *link = cq->next_on_channel;
    pthread_mutex_unlock(&table_mutex);
  }
  release(cq->entries, ring_size(cq));
  release(cq, sizeof *cq);
  return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel* channel, struct ibv_cq** queue, void** cq_context) {
  for (eventfd_t one; eventfd_read(channel->fd, &one) == 0;) {
    pthread_mutex_lock(&table_mutex);
    struct cq* cq = ((struct channel*)channel)->queues;
    while (cq && !__atomic_exchange_n(&cq->fired, false, __ATOMIC_ACQ_REL)) cq = cq->next_on_channel;
    pthread_mutex_unlock(&table_mutex);
    if (!cq) continue; /* it has been destroyed */
    *queue = &cq->ibv;
    *cq_context = cq->ibv.cq_context;
    return 0;
  }
  return -1;
}

void ibv_ack_cq_events(struct ibv_cq* queue, unsigned count) { queue->comp_events_completed += count; }

/* Takes a queue pair's completions out, before it is reset or destroyed. */
static void forget(struct ibv_cq* queue, const struct qp* qp) {
  struct cq* cq = (struct cq*)queue;
  lock(&cq->lock);
  uint32_t kept = cq->made;
  for (uint32_t i = kept; i-- != cq->polled;) {
    if (cq->entries[i & cq->mask].qp != qp) cq->entries[--kept & cq->mask] = cq->entries[i & cq->mask];
  }
  cq->polled = kept;
  unlock(&cq->lock);
}

/* ---- Queue pairs and shared receive queues ---- */

static void init_receives(struct receive_ring* ring, struct ibv_pd* pd, uint32_t depth) {
  init_lock(&ring->lock, !((struct domain*)pd)->one_thread);
  ring->owner = ((struct domain*)pd)->owner;
  ring->mask = mask_for(depth);
  ring->entries = allocate((ring->mask + 1) * sizeof *ring->entries);
}

static void release_receives(struct receive_ring* ring) {
  release(ring->entries, (ring->mask + 1) * sizeof *ring->entries);
}

struct ibv_srq* ibv_create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* init) {
  if (init->attr.max_wr > MAX_WR || init->attr.max_sge > 1) return refuse(EINVAL);
  struct srq* srq = NEW(struct srq);
  srq->ibv = (struct ibv_srq){.context = pd->context, .srq_context = init->srq_context, .pd = pd};
  init_receives(&srq->ring, pd, init->attr.max_wr);
  return &srq->ibv;
}

int ibv_modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attributes, int mask) {
  (void)srq;
  return mask == IBV_SRQ_LIMIT && attributes->srq_limit == 0 ? 0 : EOPNOTSUPP;
}

int ibv_destroy_srq(struct ibv_srq* srq) {
  release_receives(&((struct srq*)srq)->ring);
  release(srq, sizeof(struct srq));
  return 0;
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* init) {
  static uint32_t number;
  const struct ibv_qp_cap cap = init->cap;
  if (init->qp_type != IBV_QPT_RC) return refuse(EOPNOTSUPP);
  if (cap.max_send_wr > MAX_WR || cap.max_recv_wr > MAX_WR || cap.max_send_sge > 1 || cap.max_recv_sge > 1 ||
      cap.max_inline_data > MAX_INLINE || !init->send_cq || !init->recv_cq)
    return refuse(EINVAL);

  struct qp* qp = NEW(struct qp);
  qp->ibv = (struct ibv_qp){.context = pd->context,
                            .qp_context = init->qp_context,
                            .pd = pd,
                            .send_cq = init->send_cq,
                            .recv_cq = init->recv_cq,
                            .srq = init->srq,
                            .qp_type = IBV_QPT_RC};
  qp->cap = cap;
  qp->signal_all = init->sq_sig_all;
  qp->owner = ((struct domain*)pd)->owner;
  init_lock(&qp->send_lock, !((struct domain*)pd)->one_thread);
  init_receives(&qp->own_receives, pd, init->srq ? 0 : cap.max_recv_wr);
  qp->receives = init->srq ? &((struct srq*)init->srq)->ring : &qp->own_receives;

  pthread_mutex_lock(&table_mutex);
  for (int tries = 0; tries < MAX_QP && qp->ibv.qp_num == 0; tries++) {
    number = number % (MAX_QP - 1) + 1;
    if (!queue_pairs[number]) queue_pairs[qp->ibv.qp_num = number] = qp;
  }
  pthread_mutex_unlock(&table_mutex);
  if (qp->ibv.qp_num != 0) return &qp->ibv;
  ibv_destroy_qp(&qp->ibv);
  return refuse(ENOMEM);
}

static void reset(struct qp* qp) {
  forget(qp->ibv.send_cq, qp);
  forget(qp->ibv.recv_cq, qp);
  qp->retired = qp->sent;
  qp->own_receives.taken = qp->own_receives.posted;
  qp->peer_number = 0;
}

int ibv_modify_qp(struct ibv_qp* pair, struct ibv_qp_attr* attributes, int mask) {
  struct qp* qp = (struct qp*)pair;
  const enum ibv_qp_state state = mask & IBV_QP_STATE ? attributes->qp_state : pair->state;
  if (state != IBV_QPS_RESET && state != IBV_QPS_ERR && state != pair->state && state != pair->state + 1)
    return EINVAL;
  if ((mask & IBV_QP_DEST_QPN) && attributes->dest_qp_num >= MAX_QP) return EINVAL;
  if (mask & IBV_QP_DEST_QPN) qp->peer_number = attributes->dest_qp_num;
  if (mask & IBV_QP_ACCESS_FLAGS) qp->access = attributes->qp_access_flags;
  pair->state = state;
  if (state == IBV_QPS_RESET) reset(qp);
  if (state == IBV_QPS_ERR) enter_error_state(qp);
  return 0;
}

int ibv_query_qp(struct ibv_qp* pair, struct ibv_qp_attr* attributes, int mask,
                 struct ibv_qp_init_attr* init) {
  (void)mask;
  const struct qp* qp = (struct qp*)pair;
  *attributes = (struct ibv_qp_attr){.qp_state = pair->state, .cap = qp->cap, .dest_qp_num = qp->peer_number};
  *init = (struct ibv_qp_init_attr){.cap = qp->cap, .qp_type = IBV_QPT_RC};
  return 0;
}

int ibv_destroy_qp(struct ibv_qp* pair) {
  struct qp* qp = (struct qp*)pair;
  __atomic_store_n(&queue_pairs[pair->qp_num], NULL, __ATOMIC_RELEASE);
  reset(qp);
  release_receives(&qp->own_receives);
  release(qp, sizeof *qp);
  return 0;
}

void add_object_calls(struct verbs_context* context) {
  if (!getenv("NULL_DEVICE_NO_TD")) context->alloc_td = alloc_td;
  context->dealloc_td = dealloc_td;
  context->create_cq_ex = create_cq_ex;
  context->alloc_parent_domain = alloc_parent_domain;
}
