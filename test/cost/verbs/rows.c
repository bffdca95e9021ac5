/* Measures one kind of traffic on the null device, through DAT or through bare verbs.
 *
 *   verbs_cost dat|bare ROW              prints nanoseconds or bytes
 *   verbs_cost dat|bare ROW OPERATIONS   makes that many, for callgrind to count
 *
 * scripts/benchmark/verbs.py describes the rows. OPERATIONS is a multiple of the row's batch.
 *
 * DAT goes through socket CM's provider of whichever libdat2 is loaded, ours or OFA's. DAT_OVERRIDE
 * must name the dat.conf beside this file.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "test/cost/verbs/measure.h"
#include "test/cost/verbs/transfers.h"

enum {
  IDLE_QUEUES = 8,
  MANY = 1024,     /* endpoints */
  MANY_DEPTH = 32, /* of their queues, when they are timed */
};

/* ---- Batches ---- */

static int batch_pingpong(struct traffic* traffic) {
  for (int i = 0; i < 256; i++) {
    message(&traffic->ends[0], &traffic->ends[1], ++traffic->serial);
    message(&traffic->ends[1], &traffic->ends[0], ++traffic->serial);
  }
  return 512;
}

INLINE int write_bursts(struct traffic* traffic, int burst, bool all_signalled) {
  struct end *from = &traffic->ends[0], *to = &traffic->ends[1];
  for (int round = 0; round < 1024 / burst; round++) {
    const uint64_t first = traffic->serial + 1;
    traffic->serial += burst;
    for (int i = 0; i < burst; i++)
      post_word(from, POSTED + i, first + i, to, all_signalled || i == burst - 1);
    for (int i = all_signalled ? 0 : burst - 1; i < burst; i++) take(from->sent, first + i, 8);
    for (int i = 0; i < burst; i++) CHECK(to->words[POSTED + i] == first + i);
  }
  return 1024;
}

static int batch_write(struct traffic* traffic) { return write_bursts(traffic, 1, true); }
static int batch_burst_last(struct traffic* traffic) { return write_bursts(traffic, BURST, false); }
static int batch_burst_all(struct traffic* traffic) { return write_bursts(traffic, BURST, true); }

INLINE int poll_idle(struct traffic* traffic, int queues) {
  struct completion none;
  for (int i = 0; i < 2048; i++) CHECK(!try_take(traffic->ends[i % queues].received, &none));
  return 2048;
}

static int batch_empty(struct traffic* traffic) { return poll_idle(traffic, 1); }
static int batch_empty_8(struct traffic* traffic) { return poll_idle(traffic, IDLE_QUEUES); }

/* The order has no stride for a prefetcher to learn, and reaches each end once. */
static int batch_many(struct traffic* traffic) {
  for (unsigned i = 0, from = 0; i < MANY; i++, from = (from * 165 + 511) % MANY)
    message(&traffic->ends[from], &traffic->ends[from ^ 1], ++traffic->serial);
  return MANY;
}

/* As MPI sends a large message when it keeps no cache of registrations: each rank registers its buffer, the
 * sender asks, the receiver answers with its key, and the sender writes and then says so.
 */
static int batch_rendezvous(struct traffic* traffic) {
  enum { WORDS = 8192 };
  static uint64_t buffers[2][WORDS] __attribute__((aligned(4096)));
  for (int i = 0; i < 16; i++) {
    struct end *from = &traffic->ends[i % 2], *to = &traffic->ends[1 - i % 2];
    uint64_t *source = buffers[i % 2], *sink = buffers[1 - i % 2];
    const uint64_t serial = source[0] = source[WORDS - 1] = ++traffic->serial;
    const struct memory sent = register_words(source, WORDS);
    message(from, to, serial);
    const struct memory received = register_words(sink, WORDS);
    message(to, from, received.remote_key);
    post(from, (DAT_LMR_TRIPLET){(uintptr_t)source, 8 * WORDS, sent.local_key},
         (DAT_RMR_TRIPLET){(uintptr_t)sink, 8 * WORDS, received.remote_key}, serial, true);
    take(from->sent, serial, 8 * WORDS);
    message(from, to, serial);
    CHECK(sink[0] == serial && sink[WORDS - 1] == serial);
    deregister(sent);
    deregister(received);
  }
  return 16;
}

static int batch_wait_ready(struct traffic* traffic) {
  for (int i = 0; i < 512; i++) {
    struct end *from = &traffic->ends[i % 2], *to = &traffic->ends[1 - i % 2];
    post_word(from, POSTED, ++traffic->serial, NULL, true);
    CHECK(receive_word(to, true) == traffic->serial);
    wait_for(from->sent, traffic->serial, 8);
  }
  return 512;
}

static void send_word(struct end* end, uint64_t value) {
  post_word(end, POSTED, value, NULL, true);
  take(end->sent, value, 8);
}

/* The other end is echo()'s. */
static int batch_wait(struct traffic* traffic) {
  for (int i = 0; i < 16; i++) {
    send_word(traffic->ends, ++traffic->serial);
    CHECK(receive_word(traffic->ends, true) == traffic->serial);
  }
  return 32;
}

static int batch_lmr(struct traffic* traffic) {
  for (int i = 0; i < 128; i++) deregister(register_words(traffic->memory.words, BURST));
  return 128;
}

static int batch_endpoint(struct traffic* traffic) {
  for (int i = 0; i < 32; i++) {
    create_endpoint(traffic->ends, DEPTH);
    free_endpoint(traffic->ends);
  }
  return 32;
}

static int batch_connect(struct traffic* traffic) {
  struct end *a = &traffic->ends[0], *b = &traffic->ends[1];
  create_endpoint(a, DEPTH);
  create_endpoint(b, DEPTH);
  connect_ends(a, b);
  disconnect_ends(a, b);
  free_endpoint(a);
  free_endpoint(b);
  return 1;
}

static int batch_open(struct traffic* traffic) {
  (void)traffic;
  open_device();
  close_device();
  return 1;
}

/* ---- Rows ---- */

static struct {
  struct traffic traffic;
  unsigned batches;
  bool stop;
} __attribute__((aligned(128))) rival;

static void* run_rival(void* unused) {
  pin(1);
  while (!__atomic_load_n(&rival.stop, __ATOMIC_RELAXED)) {
    batch_pingpong(&rival.traffic);
    __atomic_store_n(&rival.batches, rival.batches + 1, __ATOMIC_RELAXED);
  }
  return unused;
}

/* A sample counts only if the other thread kept pace, so a busy machine cannot hide contention. */
static double row_threads(void) {
  enum { WANTED = 1000, BATCHES = 4 };
  struct traffic traffic = separate_ends(2, false);
  double samples[WANTED];
  int count = 0;
  pthread_t thread;
  rival.traffic = separate_ends(2, false);
  pin(0);
  CHECK(pthread_create(&thread, NULL, run_rival, NULL) == 0);
  for (const double end = now(CLOCK_MONOTONIC) + 3e9; count < WANTED && now(CLOCK_MONOTONIC) < end;) {
    const unsigned before = __atomic_load_n(&rival.batches, __ATOMIC_RELAXED);
    const double start = now(CLOCK_MONOTONIC);
    int operations = 0;
    for (int i = 0; i < BATCHES; i++) operations += batch_pingpong(&traffic);
    samples[count] = (now(CLOCK_MONOTONIC) - start) / operations;
    count += __atomic_load_n(&rival.batches, __ATOMIC_RELAXED) - before >= BATCHES - 1;
  }
  __atomic_store_n(&rival.stop, true, __ATOMIC_RELAXED);
  pthread_join(thread, NULL);
  return second_percentile(samples, count);
}

static __attribute__((noreturn)) void* echo(void* end) {
  pin(1);
  for (;;) send_word(end, receive_word(end, true));
}

static double row_wait(void) {
  pthread_t thread;
  CHECK(setenv("NULL_DEVICE_WAITERS", "1", 1) == 0);
  open_and_listen();
  const struct traffic traffic = separate_ends(2, false);
  pin(0);
  CHECK(pthread_create(&thread, NULL, echo, &traffic.ends[1]) == 0);
  return measure(batch_wait, traffic);
}

static double row_many(void) {
  struct traffic traffic = sharing_ends(MANY, MANY_DEPTH);
  attach_and_connect(&traffic, MANY, 8, MANY_DEPTH);
  for (int i = 0; i < 2 * MANY_DEPTH; i++) batch_many(&traffic); /* every ring has been touched */
  return measure(batch_many, traffic);
}

/* For each connected endpoint that has sent and received. */
static double growth(double (*bytes)(void)) {
  CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0); /* a huge page would count as touched throughout */
  struct traffic traffic = sharing_ends(MANY, DEPTH);
  const double before = bytes();
  attach_and_connect(&traffic, MANY, 8, DEPTH);
  batch_many(&traffic);
  return (bytes() - before) / MANY;
}

/* On one processor, where a hand-over between threads costs the same every time. */
static double row_connect(void) {
  return measure_on(CLOCK_PROCESS_CPUTIME_ID, batch_connect, sharing_ends(2, DEPTH));
}

/* Each sample is a new process, so it includes loading the provider. */
static double row_first_open(void) {
  enum { PROCESSES = 10 };
  double* samples =
      mmap(NULL, PROCESSES * sizeof *samples, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(samples != MAP_FAILED);
  for (int i = 0, status; i < PROCESSES; i++) {
    if (fork() == 0) {
      start_idle_thread();
      const double start = now(CLOCK_PROCESS_CPUTIME_ID);
      batch_open(NULL);
      samples[i] = now(CLOCK_PROCESS_CPUTIME_ID) - start;
      _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
  }
  return second_percentile(samples, PROCESSES);
}

static double row_pingpong(void) { return measure(batch_pingpong, separate_ends(2, false)); }
static double row_write(void) { return measure(batch_write, separate_ends(2, false)); }
static double row_burst_last(void) { return measure(batch_burst_last, separate_ends(2, false)); }
static double row_burst_all(void) { return measure(batch_burst_all, separate_ends(2, false)); }
static double row_empty(void) { return measure(batch_empty, separate_ends(2, false)); }
static double row_empty_8(void) { return measure(batch_empty_8, separate_ends(IDLE_QUEUES, false)); }
static double row_srq(void) { return measure(batch_pingpong, separate_ends(2, true)); }
static double row_rendezvous(void) { return measure(batch_rendezvous, separate_ends(2, false)); }
static double row_wait_ready(void) { return measure(batch_wait_ready, separate_ends(2, false)); }
static double row_lmr(void) { return measure(batch_lmr, (struct traffic){.memory = new_memory(BURST)}); }
static double row_endpoint(void) { return measure(batch_endpoint, sharing_ends(1, DEPTH)); }
static double row_heap(void) { return growth(heap_bytes); }
static double row_resident(void) { return growth(resident_bytes); }
static double row_reopen(void) { return measure(batch_open, (struct traffic){0}); }

static const struct row {
  const char* name;
  double (*run)(void);
  enum { OPENS_ITSELF = 1, ONE_PROCESSOR = 2 } needs;
} rows[] = {
    {"pingpong", row_pingpong, 0},
    {"write", row_write, 0},
    {"burst_last", row_burst_last, 0},
    {"burst_all", row_burst_all, 0},
    {"empty", row_empty, 0},
    {"empty_8", row_empty_8, 0},
    {"many", row_many, 0},
    {"threads", row_threads, 0},
    {"srq", row_srq, 0},
    {"rendezvous", row_rendezvous, 0},
    {"wait", row_wait, OPENS_ITSELF},
    {"wait_ready", row_wait_ready, 0},
    {"lmr", row_lmr, 0},
    {"endpoint", row_endpoint, 0},
    {"connect", row_connect, ONE_PROCESSOR},
    {"heap", row_heap, 0},
    {"resident", row_resident, 0},
    {"first_open", row_first_open, OPENS_ITSELF},
    {"reopen", row_reopen, OPENS_ITSELF},
};

static int usage(void) {
  fputs("usage: verbs_cost dat|bare ROW [OPERATIONS]\nrows:", stderr);
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) fprintf(stderr, " %s", rows[i].name);
  fputs("\n", stderr);
  return 2;
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return usage();
  const struct row* row = NULL;
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    if (strcmp(argv[2], rows[i].name) == 0) row = &rows[i];
  }
  bare = strcmp(argv[1], "bare") == 0;
  if (!row || (!bare && strcmp(argv[1], "dat") != 0) || (argc == 4 && atoi(argv[3]) <= 0)) return usage();
  if (argc == 4) count_instead(row->name, atoi(argv[3]));

  CHECK(setenv("DAPL_SCM_NETDEV", "lo", 1) == 0);
  struct rlimit files; /* each connected end has a socket */
  CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max < 4 * MANY ? files.rlim_max : 4 * MANY;
  CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
  if (row->needs & ONE_PROCESSOR) pin(0);
  start_idle_thread();
  if (!(row->needs & OPENS_ITSELF)) open_and_listen();
  printf("%.2f\n", row->run());
  fflush(stdout);
  _exit(0); /* tearing down is no part of a row */
}
