/* What the examples do first: open an adapter, register memory, and make a connection.
 *
 *   server: PROGRAM ADAPTER                     prints the address and qualifier it listens on
 *   client: PROGRAM ADAPTER ADDRESS QUALIFIER
 *
 * The address is IPv4, which suits every provider but UD CM. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <arpa/inet.h>
#include <dat2/udat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUEUE_LENGTH 16
#define CHECK(call) check((call), #call)

struct peer {
  int is_server;
  DAT_IA_HANDLE ia;
  DAT_PZ_HANDLE pz;
  DAT_EVD_HANDLE completions; /* The ends of sends, receives and RDMA */
  DAT_EVD_HANDLE connection;  /* Requests, and the start and end of the connection */
  DAT_EP_HANDLE ep;
};

static inline void require(int condition, const char* otherwise) {
  if (condition) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1);
}

static inline void check(DAT_RETURN status, const char* call) {
  const char *type, *subtype;
  if (status == DAT_SUCCESS) return;
  dat_strerror(status, &type, &subtype);
  fprintf(stderr, "%s: %s %s\n", call, type, subtype);
  exit(1);
}

/* Sleeps until the next event, which must be of this kind. */
static inline DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected) {
  DAT_EVENT event;
  DAT_COUNT remaining;
  CHECK(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining));
  require(event.event_number == expected, "the connection failed; is the server running?");
  return event;
}

static inline struct peer open_adapter(char* name) {
  struct peer self = {0};
  DAT_EVD_HANDLE async_errors = DAT_HANDLE_NULL;
  CHECK(dat_ia_open(name, QUEUE_LENGTH, &async_errors, &self.ia));
  CHECK(dat_pz_create(self.ia, &self.pz));
  CHECK(dat_evd_create(self.ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &self.completions));
  CHECK(dat_evd_create(self.ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG,
                       &self.connection));
  return self;
}

/* The same, with one endpoint. */
static inline struct peer open_peer(int argc, char** argv) {
  require(argc == 2 || argc == 4, "arguments: ADAPTER [ADDRESS QUALIFIER]; datinfo lists the adapters");
  struct peer self = open_adapter(argv[1]);
  self.is_server = argc == 2;
  CHECK(dat_ep_create(self.ia, self.pz, self.completions, self.completions, self.connection, NULL, &self.ep));
  return self;
}

/* Transfers touch only registered memory. This gives the range as posts here name it and, if remote is not
 * NULL, lets the peer reach it too. */
static inline DAT_LMR_TRIPLET register_memory(struct peer* self, void* start, DAT_SEG_LENGTH length,
                                              DAT_RMR_TRIPLET* remote) {
  DAT_REGION_DESCRIPTION region = {.for_va = start};
  DAT_MEM_PRIV_FLAGS rights =
      remote ? DAT_MEM_PRIV_ALL_FLAG : DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
  DAT_LMR_TRIPLET local = {.virtual_address = (uintptr_t)start, .segment_length = length};
  DAT_LMR_HANDLE lmr;
  DAT_RMR_CONTEXT key;
  CHECK(dat_lmr_create(self->ia, DAT_MEM_TYPE_VIRTUAL, region, length, self->pz, rights, DAT_VA_TYPE_VA, &lmr,
                       &local.lmr_context, &key, NULL, NULL));
  if (remote) *remote = (DAT_RMR_TRIPLET){local.virtual_address, length, key};
  return local;
}

/* Listens on a free qualifier, and prints where. */
static inline DAT_PSP_HANDLE start_listening(struct peer* self) {
  DAT_IA_ATTR attr;
  DAT_CONN_QUAL qualifier;
  DAT_PSP_HANDLE listener;
  CHECK(dat_ia_query(self->ia, NULL, DAT_IA_FIELD_IA_ADDRESS_PTR, &attr, 0, NULL));
  require(attr.ia_address_ptr->sa_family == AF_INET, "this adapter has no IPv4 address");
  CHECK(dat_psp_create_any(self->ia, &qualifier, self->connection, DAT_PSP_CONSUMER_FLAG, &listener));
  printf("listening on %s %llu\n", inet_ntoa(((struct sockaddr_in*)attr.ia_address_ptr)->sin_addr),
         (unsigned long long)qualifier);
  fflush(stdout);
  return listener;
}

/* Listens, and accepts one client, who gets the private data. */
static inline void accept_client(struct peer* self, void* private_data, DAT_COUNT size) {
  DAT_PSP_HANDLE listener = start_listening(self);
  DAT_EVENT request = await(self->connection, DAT_CONNECTION_REQUEST_EVENT);
  CHECK(dat_psp_free(listener));
  CHECK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, self->ep, size, private_data));
  await(self->connection, DAT_CONNECTION_EVENT_ESTABLISHED);
}

/* Connects, allowing a minute, and gives the server's private data. */
static inline DAT_CONNECTION_EVENT_DATA connect_to_server(struct peer* self, char** argv) {
  struct sockaddr_in server = {.sin_family = AF_INET};
  require(inet_pton(AF_INET, argv[2], &server.sin_addr) == 1, "the address must be numeric IPv4");
  CHECK(dat_ep_connect(self->ep, (DAT_IA_ADDRESS_PTR)&server, strtoull(argv[3], NULL, 10), 60 * 1000 * 1000,
                       0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  return await(self->connection, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data;
}

/* The client hangs up, and both sides hear of it. An abrupt close then frees every object. */
static inline void close_peer(struct peer* self) {
  if (!self->is_server) CHECK(dat_ep_disconnect(self->ep, DAT_CLOSE_GRACEFUL_FLAG));
  await(self->connection, DAT_CONNECTION_EVENT_DISCONNECTED);
  CHECK(dat_ia_close(self->ia, DAT_CLOSE_ABRUPT_FLAG));
}

#endif
