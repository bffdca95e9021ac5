/* RDMA driven from a poll(2) loop. The client writes into the server's memory and reads it back; the server
 * posts nothing. common.h shows the arguments.
 *
 *   cc rdma_poll.c $(pkg-config --cflags --libs dat2) -o rdma_poll */
#include <poll.h>

#include "common.h"

enum { WRITTEN, READ_BACK };

static char memory[4096];
static char copy[sizeof memory];

static void serve(struct peer* self) {
  /* The address and key of the memory travel as private data. Both hosts have the same byte order here. */
  DAT_RMR_TRIPLET offer;
  register_memory(self, memory, sizeof memory, &offer);
  accept_client(self, &offer, sizeof offer);
  close_peer(self);
  printf("the client wrote: %.100s\n", memory);
}

/* Takes one completion if there is one. Otherwise sleeps in poll, where a real program would have its other
 * descriptors too. */
static int poll_once(struct peer* self, DAT_CNO_HANDLE cno, int fd, DAT_EVENT* event) {
  struct pollfd ready = {.fd = fd, .events = POLLIN};
  DAT_EVD_HANDLE triggered;
  DAT_RETURN status = dat_evd_dequeue(self->completions, event);
  if (DAT_GET_TYPE(status) != DAT_QUEUE_EMPTY) {
    CHECK(status);
    return 1;
  }
  /* Take the trigger before the events: one that comes in between then wakes the next poll. */
  if (poll(&ready, 1, -1) == 1) dat_cno_trigger(cno, &triggered);
  return 0;
}

static void write_and_read_back(struct peer* self, char** argv) {
  DAT_RMR_TRIPLET target, for_iwarp; /* On iWARP the destination of a read needs remote rights. */
  DAT_LMR_TRIPLET source = register_memory(self, memory, sizeof memory, NULL);
  DAT_LMR_TRIPLET destination = register_memory(self, copy, sizeof copy, &for_iwarp);

  /* A CNO turns the events of its EVDs into a readable descriptor. */
  DAT_CNO_HANDLE cno;
  DAT_FD fd;
  CHECK(dat_cno_fd_create(self->ia, &fd, &cno));
  CHECK(dat_evd_modify_cno(self->completions, cno));

  DAT_CONNECTION_EVENT_DATA reply = connect_to_server(self, argv);
  require(reply.private_data_size >= (DAT_COUNT)sizeof target, "the server offered no memory");
  memcpy(&target, reply.private_data, sizeof target);

  strcpy(memory, "no receive was needed");
  CHECK(dat_ep_post_rdma_write(self->ep, 1, &source, (DAT_DTO_COOKIE){.as_64 = WRITTEN}, &target,
                               DAT_COMPLETION_DEFAULT_FLAG));
  for (;;) {
    DAT_EVENT event;
    if (!poll_once(self, cno, fd, &event)) continue;
    require(event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS, "a transfer failed");
    if (event.event_data.dto_completion_event_data.user_cookie.as_64 == READ_BACK) break;
    CHECK(dat_ep_post_rdma_read(self->ep, 1, &destination, (DAT_DTO_COOKIE){.as_64 = READ_BACK}, &target,
                                DAT_COMPLETION_DEFAULT_FLAG));
  }
  printf("read back: %.100s\n", copy);
  close_peer(self);
}

int main(int argc, char** argv) {
  struct peer self = open_peer(argc, argv);
  if (self.is_server) {
    serve(&self);
  } else {
    write_and_read_back(&self, argv);
  }
  return 0;
}
