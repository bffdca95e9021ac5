/* A question and its answer, by send and receive. common.h shows the arguments.
 *
 *   cc messages.c $(pkg-config --cflags --libs dat2) -o messages */
#include "common.h"

enum { SENT, RECEIVED };

static char incoming[256];
static char outgoing[300];

/* Every posted operation ends in one event, which carries its cookie. */
static DAT_DTO_COMPLETION_EVENT_DATA next_completion(struct peer* self) {
  DAT_EVENT event = await(self->completions, DAT_DTO_COMPLETION_EVENT);
  require(event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS, "a transfer failed");
  return event.event_data.dto_completion_event_data;
}

static void send_text(struct peer* self, DAT_LMR_TRIPLET buffer) {
  buffer.segment_length = strlen(outgoing);
  CHECK(dat_ep_post_send(self->ep, 1, &buffer, (DAT_DTO_COOKIE){.as_64 = SENT}, DAT_COMPLETION_DEFAULT_FLAG));
}

int main(int argc, char** argv) {
  struct peer self = open_peer(argc, argv);
  DAT_LMR_TRIPLET in = register_memory(&self, incoming, sizeof incoming, NULL);
  DAT_LMR_TRIPLET out = register_memory(&self, outgoing, sizeof outgoing, NULL);

  /* Post the receive before connecting, so that the peer's message finds it. */
  CHECK(dat_ep_post_recv(self.ep, 1, &in, (DAT_DTO_COOKIE){.as_64 = RECEIVED}, DAT_COMPLETION_DEFAULT_FLAG));

  if (self.is_server) {
    accept_client(&self, NULL, 0);
  } else {
    connect_to_server(&self, argv);
    strcpy(outgoing, "hello");
    send_text(&self, out);
  }

  /* One send and one receive complete on each side, in either order. */
  for (int i = 0; i < 2; ++i) {
    DAT_DTO_COMPLETION_EVENT_DATA done = next_completion(&self);
    if (done.user_cookie.as_64 != RECEIVED) continue;
    printf("received: %.*s\n", (int)done.transfered_length, incoming);
    if (self.is_server) {
      snprintf(outgoing, sizeof outgoing, "%.*s to you too", (int)done.transfered_length, incoming);
      send_text(&self, out);
    }
  }

  close_peer(&self);
  return 0;
}
