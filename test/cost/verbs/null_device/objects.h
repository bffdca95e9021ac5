/* A stand-in libibverbs.so.1, for measuring the code above it. Its one device, "null0", carries out each work
 * request inside the post, between queue pairs of this process. It checks states, depths, keys, ranges and
 * rights, and moves the data.
 *
 * It locks as mlx5 does. A post takes a spin lock unless its queue is in a thread domain. ibv_poll_cq always
 * takes one, and ibv_start_poll does unless the queue is single-threaded.
 *
 * Like hardware it fills a completion queue without a lock, so only one thread at a time may post work that
 * completes on a given queue. It has RC only, one segment a request, and no windows, atomics or asynchronous
 * events. A send that finds no receive fails at once.
 *
 * NULL_DEVICE_NO_TD refuses thread domains. NULL_DEVICE_WAITERS must be set if one thread sleeps on a queue
 * that another fills: it adds a fence to each completion, which would distort every other measurement.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { LINE = 64, MAX_QP = 1 << 14, MAX_MR = 1 << 12, MAX_WR = 1 << 15, MAX_CQE = 1 << 22, MAX_INLINE = 256 };

struct lock {
  pthread_spinlock_t spin;
  bool needed;
};

struct domain {
  struct ibv_pd ibv;
  struct ibv_pd* owner; /* itself, unless it is a parent domain */
  bool one_thread;
};

struct region {
  struct ibv_mr ibv;
  unsigned access;
} __attribute__((aligned(LINE)));

struct receive {
  uint64_t wr_id;
  struct ibv_sge sge;
};

struct receive_ring {
  struct lock lock;
  uint32_t posted, taken, mask;
  struct receive* entries;
  struct ibv_pd* owner;
};

struct srq {
  struct ibv_srq ibv;
  struct receive_ring ring;
};

struct qp {
  struct ibv_qp ibv;
  struct lock send_lock;
  uint32_t sent, retired; /* a request keeps its place until its completion, or a later one, is polled */
  struct ibv_qp_cap cap;
  uint32_t peer_number;
  unsigned access;
  bool signal_all;
  struct ibv_pd* owner;
  struct receive_ring* receives; /* its own, or those of its SRQ */
  struct receive_ring own_receives;
};

struct completion {
  uint64_t wr_id;
  struct qp* qp;
  uint32_t length, detail, status;
  uint16_t opcode, flags;
};

struct cq {
  union {
    struct ibv_cq ibv;
    struct ibv_cq_ex extended;
  };
  struct lock lock;
  uint32_t made, polled, mask;
  bool armed, fired, overrun, single_threaded;
  bool other_threads_arm; /* so a completion must fence before it reads `armed` */
  struct completion* entries;
  const struct completion* current; /* between ibv_start_poll and ibv_end_poll */
  struct cq* next_on_channel;
};

struct channel {
  struct ibv_comp_channel ibv;
  struct cq* queues;
};

static inline void lock(struct lock* lock) {
  if (lock->needed) pthread_spin_lock(&lock->spin);
}

static inline void unlock(struct lock* lock) {
  if (lock->needed) pthread_spin_unlock(&lock->spin);
}

/* For a call that gives a pointer. */
static inline void* refuse(int error) {
  errno = error;
  return NULL;
}

#pragma GCC visibility push(hidden)

/* pool.c */
void* allocate(size_t size);
void release(void* block, size_t size);
#define NEW(type) ((type*)memset(allocate(sizeof(type)), 0, sizeof(type)))

/* objects.c. The data path reads these tables without the lock that guards their changes. */
extern struct qp* queue_pairs[MAX_QP]; /* by number */
extern struct region regions[MAX_MR];  /* by the low bits of the key */
void add_object_calls(struct verbs_context* context);

/* data_path.c */
void add_data_calls(struct ibv_context_ops* calls);
void add_extended_poll_calls(struct ibv_cq_ex* queue);
void enter_error_state(struct qp* qp);

#pragma GCC visibility pop
