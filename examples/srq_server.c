/* A server for many clients, in two threads. The main thread makes and ends connections. A worker sleeps on a
 * CNO's descriptor and answers messages, which all endpoints receive into one pool of buffers, an SRQ.
 * The clients are messages.c. It exits when CLIENTS of them have come and gone.
 *
 *   cc srq_server.c $(pkg-config --cflags --libs dat2) -pthread -o srq_server
 *   srq_server ADAPTER CLIENTS */
#include <poll.h>
#include <pthread.h>

#include "common.h"

enum { BUFFERS = 4, BUFFER_SIZE = 256, MESSAGE_SIZE = 200 };
static const char suffix[] = " to you too";

static char buffers[BUFFERS][BUFFER_SIZE];
static DAT_LMR_CONTEXT key;
static DAT_SRQ_HANDLE srq;
static DAT_CNO_HANDLE cno;
static DAT_FD cno_fd;
static int answered; /* The worker's, until it is joined */

/* A buffer goes round: into the pool, out with a message, back to the client with the answer. Its cookie is
 * its number. */
static DAT_LMR_TRIPLET segment(DAT_DTO_COOKIE buffer, size_t length) {
  return (DAT_LMR_TRIPLET){(uintptr_t)buffers[buffer.as_index], length, key};
}

static void return_to_pool(DAT_DTO_COOKIE buffer) {
  DAT_LMR_TRIPLET room = segment(buffer, MESSAGE_SIZE);
  CHECK(dat_srq_post_recv(srq, 1, &room, buffer));
}

static void on_completion(DAT_DTO_COMPLETION_EVENT_DATA done) {
  if (done.status == DAT_DTO_SUCCESS && done.operation == DAT_DTO_RECEIVE) {
    memcpy(buffers[done.user_cookie.as_index] + done.transfered_length, suffix, sizeof suffix);
    DAT_LMR_TRIPLET answer = segment(done.user_cookie, done.transfered_length + strlen(suffix));
    /* This fails if the client has gone and the main thread has freed its endpoint. */
    if (dat_ep_post_send(done.ep_handle, 1, &answer, done.user_cookie, DAT_COMPLETION_DEFAULT_FLAG) ==
        DAT_SUCCESS) {
      ++answered;
      return;
    }
  }
  return_to_pool(done.user_cookie);
}

/* The descriptor is only polled, never read or closed. Taking every trigger makes it quiet again. */
static void* work(void* unused) {
  struct pollfd ready = {.fd = cno_fd, .events = POLLIN};
  DAT_EVD_HANDLE evd;
  DAT_EVENT event;
  for (;;) {
    poll(&ready, 1, -1);
    while (dat_cno_trigger(cno, &evd) == DAT_SUCCESS)
      while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS) {
        if (event.event_number == DAT_SOFTWARE_EVENT) return unused;
        on_completion(event.event_data.dto_completion_event_data);
      }
  }
}

static void serve(struct peer* self, long clients) {
  DAT_EVENT event;
  DAT_COUNT remaining;
  DAT_EP_HANDLE ep;
  while (clients > 0) {
    CHECK(dat_evd_wait(self->connection, DAT_TIMEOUT_INFINITE, 1, &event, &remaining));
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      CHECK(dat_ep_create_with_srq(self->ia, self->pz, self->completions, self->completions, self->connection,
                                   srq, NULL, &ep));
      CHECK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, ep, 0, NULL));
    } else if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
      CHECK(dat_ep_free(event.event_data.connect_event_data.ep_handle));
      --clients;
    }
  }
}

int main(int argc, char** argv) {
  require(argc == 3, "arguments: ADAPTER CLIENTS; datinfo lists the adapters");
  struct peer self = open_adapter(argv[1]);
  key = register_memory(&self, buffers, sizeof buffers, NULL).lmr_context;
  DAT_SRQ_ATTR pool = {.max_recv_dtos = BUFFERS, .max_recv_iov = 1, .low_watermark = DAT_SRQ_LW_DEFAULT};
  CHECK(dat_srq_create(self.ia, self.pz, &pool, &srq));
  for (int i = 0; i < BUFFERS; ++i) return_to_pool((DAT_DTO_COOKIE){.as_index = i});

  /* The CNO watches two EVDs: the completions, and one on which the worker is told to stop. */
  DAT_EVD_HANDLE orders;
  CHECK(dat_cno_fd_create(self.ia, &cno_fd, &cno));
  CHECK(dat_evd_modify_cno(self.completions, cno));
  CHECK(dat_evd_create(self.ia, 1, cno, DAT_EVD_SOFTWARE_FLAG, &orders));

  pthread_t worker;
  require(pthread_create(&worker, NULL, work, NULL) == 0, "cannot start a thread");
  start_listening(&self);
  serve(&self, strtol(argv[2], NULL, 10));
  CHECK(dat_evd_post_se(orders, &(DAT_EVENT){.event_number = DAT_SOFTWARE_EVENT}));
  pthread_join(worker, NULL);
  printf("answered %d messages\n", answered);
  CHECK(dat_ia_close(self.ia, DAT_CLOSE_ABRUPT_FLAG));
  return 0;
}
