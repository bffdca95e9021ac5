/* Connected ends, made through DAT or through bare verbs. Both ends of a connection are in this process.
 * The bare way is what a careful verbs program does: thread domains, inline data, 16 completions a poll.
 */
#pragma once

#include <dat2/udat.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#include "test/cost/verbs/check.h"

#define DAT(call) CHECK((call) == DAT_SUCCESS)

enum {
  DEPTH = 128, /* of each work queue */
  POSTED = 4,  /* receives that an endpoint keeps posted */
  BURST = 64,
  POLL_BATCH = 16,
  TIMEOUT_US = 60000000,
};

extern bool bare;

struct memory {
  uint64_t* words;
  uint32_t local_key, remote_key;
  DAT_LMR_HANDLE lmr;
  struct ibv_mr* mr;
};

struct queue {
  DAT_EVD_HANDLE evd;
  struct ibv_cq* cq;
  struct ibv_comp_channel* channel;
  struct ibv_pd* parent_domain;
  int next, count;
  struct ibv_wc batch[POLL_BATCH];
};

/* An end of a connection. Its words are POSTED receive buffers, then those for sends and writes. */
struct end {
  void* handle; /* a DAT endpoint or a queue pair */
  struct queue *sent, *received;
  uint64_t* words;
  uint32_t local_key, remote_key;
  uint64_t arrivals;
  void* srq;
  int socket;
} __attribute__((aligned(64)));

/* End 2n is connected to end 2n + 1. */
struct traffic {
  struct end* ends;
  struct memory memory;
  uint64_t serial;
};

void open_device(void);
void close_device(void);
/* What all that follows needs. */
void open_and_listen(void);

struct memory register_words(uint64_t* words, size_t count);
struct memory new_memory(size_t words);
void deregister(struct memory memory);

/* The end's queues, and its SRQ if it has one, have been set. */
void create_endpoint(struct end* end, int depth);
void free_endpoint(struct end* end);
void connect_ends(struct end* a, struct end* b);
void disconnect_ends(struct end* a, struct end* b);

/* Connected, and each with two queues of its own. */
struct traffic separate_ends(int count, bool with_srq);
/* All share two queues, as in an MPI library. They have no endpoints until attach_and_connect. */
struct traffic sharing_ends(int count, int depth);
void attach_and_connect(struct traffic* traffic, int count, int words_each, int depth);
