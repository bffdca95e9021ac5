/* Posting, polling and waiting, in both ways. Every completion and every payload is checked. */
#pragma once

#include "test/cost/verbs/ends.h"

#define INLINE static inline __attribute__((always_inline))

struct completion {
  uint64_t cookie;
  uint32_t length;
};

INLINE void post_receive(struct end* end, uint64_t slot) {
  const uintptr_t address = (uintptr_t)&end->words[slot];
  if (bare) {
    struct ibv_sge sge = {address, 8, end->local_key};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1}, *refused;
    CHECK((end->srq ? ibv_post_srq_recv(end->srq, &wr, &refused)
                    : ibv_post_recv(end->handle, &wr, &refused)) == 0);
  } else {
    DAT_LMR_TRIPLET segment = {address, 8, end->local_key};
    const DAT_DTO_COOKIE cookie = {.as_64 = slot};
    DAT(end->srq ? dat_srq_post_recv(end->srq, 1, &segment, cookie)
                 : dat_ep_post_recv(end->handle, 1, &segment, cookie, DAT_COMPLETION_DEFAULT_FLAG));
  }
}

/* A send, or with a `remote` address a write. Only a single word goes inline. */
INLINE void post(struct end* end, DAT_LMR_TRIPLET local, DAT_RMR_TRIPLET remote, uint64_t cookie,
                 bool signalled) {
  const bool is_write = remote.segment_length != 0;
  if (bare) {
    struct ibv_sge sge = {local.virtual_address, local.segment_length, local.lmr_context};
    struct ibv_send_wr wr, *refused; /* not cleared: that would cost as much as the post */
    wr.wr_id = cookie;
    wr.next = NULL;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = is_write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
    wr.send_flags = (sge.length == 8 ? IBV_SEND_INLINE : 0) | (signalled ? IBV_SEND_SIGNALED : 0);
    if (is_write) {
      wr.wr.rdma.remote_addr = remote.virtual_address;
      wr.wr.rdma.rkey = remote.rmr_context;
    }
    CHECK(ibv_post_send(end->handle, &wr, &refused) == 0);
    return;
  }
  const DAT_DTO_COOKIE dat_cookie = {.as_64 = cookie};
  const DAT_COMPLETION_FLAGS flags = signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG;
  DAT(is_write ? dat_ep_post_rdma_write(end->handle, 1, &local, dat_cookie, &remote, flags)
               : dat_ep_post_send(end->handle, 1, &local, dat_cookie, flags));
}

/* Sends `value`, or with a `target` writes it into the same slot there. It is the cookie too. */
INLINE void post_word(struct end* end, int slot, uint64_t value, const struct end* target, bool signalled) {
  DAT_RMR_TRIPLET remote = {0};
  if (target) remote = (DAT_RMR_TRIPLET){(uintptr_t)&target->words[slot], 8, target->remote_key};
  end->words[slot] = value;
  post(end, (DAT_LMR_TRIPLET){(uintptr_t)&end->words[slot], 8, end->local_key}, remote, value, signalled);
}

INLINE struct completion completion_of(const DAT_EVENT* event) {
  const DAT_DTO_COMPLETION_EVENT_DATA* data = &event->event_data.dto_completion_event_data;
  CHECK(event->event_number == DAT_DTO_COMPLETION_EVENT && data->status == DAT_DTO_SUCCESS);
  return (struct completion){data->user_cookie.as_64, data->transfered_length};
}

INLINE bool try_take(struct queue* queue, struct completion* completion) {
  if (bare) {
    if (queue->next == queue->count) {
      const int count = ibv_poll_cq(queue->cq, POLL_BATCH, queue->batch);
      if (count == 0) return false;
      CHECK(count > 0);
      queue->next = 0;
      queue->count = count;
    }
    const struct ibv_wc* wc = &queue->batch[queue->next++];
    CHECK(wc->status == IBV_WC_SUCCESS);
    *completion = (struct completion){wc->wr_id, wc->byte_len};
    return true;
  }
  DAT_EVENT event;
  const DAT_RETURN status = dat_evd_dequeue(queue->evd, &event);
  if (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY) return false;
  DAT(status);
  *completion = completion_of(&event);
  return true;
}

/* The device completes inside the post, so the first dequeue must find it. */
INLINE void take(struct queue* queue, uint64_t cookie, uint32_t length) {
  struct completion completion;
  CHECK(try_take(queue, &completion) && completion.cookie == cookie && completion.length == length);
}

/* The bare way does not spin: it arms the queue, looks once more, and sleeps. */
INLINE void wait_for(struct queue* queue, uint64_t cookie, uint32_t length) {
  struct completion completion;
  if (bare) {
    while (!try_take(queue, &completion)) {
      struct ibv_cq* fired;
      void* context;
      CHECK(ibv_req_notify_cq(queue->cq, 0) == 0);
      if (try_take(queue, &completion)) break;
      CHECK(ibv_get_cq_event(queue->channel, &fired, &context) == 0);
      ibv_ack_cq_events(fired, 1);
    }
  } else {
    DAT_EVENT event;
    DAT_COUNT more;
    DAT(dat_evd_wait(queue->evd, TIMEOUT_US, 1, &event, &more));
    completion = completion_of(&event);
  }
  CHECK(completion.cookie == cookie && completion.length == length);
}

/* Gives the word that has come, and posts its buffer again. */
INLINE uint64_t receive_word(struct end* end, bool waiting) {
  const uint64_t slot = end->arrivals++ % POSTED;
  waiting ? wait_for(end->received, slot, 8) : take(end->received, slot, 8);
  const uint64_t value = end->words[slot];
  post_receive(end, slot);
  return value;
}

INLINE void message(struct end* from, struct end* to, uint64_t value) {
  post_word(from, POSTED, value, NULL, true);
  CHECK(receive_word(to, false) == value);
  take(from->sent, value, 8);
}
