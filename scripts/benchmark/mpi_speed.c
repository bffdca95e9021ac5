/* What two ranks of an application do, on any MPI. Prints a line "NAME MICROSECONDS" for each measure that is
 * named on the command line, or for all. Messages are written by their sender and read by their receiver, so
 * that no measure lives in one core's cache. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBatches = 9, kBurst = 64, kCacheLine = 64, kLargest = 1 << 20, kWindowSize = 4096 };

static int rank;
static char* outgoing;
static char* incoming;
static MPI_Win window;
static MPI_Group other_rank;
static double computing; /* seconds in each round, which the measure leaves out */

static void ping_pong(int size, int round) {
  for (int turn = 0; turn < 2; turn++) {
    if (turn == rank) {
      memset(outgoing, round, size);
      MPI_Send(outgoing, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
      continue;
    }
    MPI_Recv(incoming, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < size; i += kCacheLine) {
      if (incoming[i] != (char)round) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
  }
}

static void burst(int size, int round) {
  (void)round;
  MPI_Request requests[kBurst];
  for (size_t i = 0; i < kBurst; i++) {
    if (rank == 0) {
      MPI_Isend(outgoing + i * size, size, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[i]);
    } else {
      MPI_Irecv(incoming + i * size, size, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[i]);
    }
  }
  MPI_Waitall(kBurst, requests, MPI_STATUSES_IGNORE);
  if (rank == 0) {
    MPI_Recv(incoming, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    MPI_Send(outgoing, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
  }
}

/* Each rank in turn exposes its window, and the other gets from it. */
static void get_epochs(int size, int round) {
  (void)round;
  for (int turn = 0; turn < 2; turn++) {
    if (turn == rank) {
      MPI_Win_start(other_rank, 0, window);
      MPI_Get(incoming + kCacheLine, size, MPI_BYTE, !rank, 0, size, MPI_BYTE, window);
      MPI_Win_complete(window);
    } else {
      MPI_Win_post(other_rank, 0, window);
      MPI_Win_wait(window);
    }
  }
}

static void compute(double seconds) {
  for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) continue;
}

/* One step of a solver: it starts a halo exchange, computes, finishes the exchange, and sums a residual. */
static void solver_step(int size, int round, int tests) {
  MPI_Request requests[4];
  memset(outgoing, round, 2 * (size_t)size);
  for (size_t i = 0; i < 2; i++)
    MPI_Irecv(incoming + i * size, size, MPI_BYTE, !rank, 3 + (int)i, MPI_COMM_WORLD, &requests[i]);
  for (size_t i = 0; i < 2; i++)
    MPI_Isend(outgoing + i * size, size, MPI_BYTE, !rank, 3 + (int)i, MPI_COMM_WORLD, &requests[2 + i]);
  compute(computing / (tests + 1));
  for (int i = 0; i < tests; i++) {
    int done = 0;
    MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    compute(computing / (tests + 1));
  }
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < 2 * size; i += kCacheLine) {
    if (incoming[i] != (char)round) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  double residual = round;
  double sum = 0;
  MPI_Allreduce(&residual, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void halo(int size, int round) { solver_step(size, round, 0); }
static void halo_with_test(int size, int round) { solver_step(size, round, 1); }

struct Measure {
  const char* name;
  void (*round)(int size, int round);
  int size;
  int rounds;   /* in a batch */
  int messages; /* in a round */
  int computing_us;
};

static const struct Measure kMeasures[] = {
    {"latency-8", ping_pong, 8, 2000, 2, 0},
    {"latency-4k", ping_pong, 4 << 10, 1000, 2, 0},
    {"latency-64k", ping_pong, 64 << 10, 200, 2, 0},
    {"latency-1m", ping_pong, kLargest, 30, 2, 0},
    {"burst-8", burst, 8, 100, kBurst, 0},
    {"halo-1k-100us", halo, 1 << 10, 200, 1, 100},
    {"halo-32k-100us", halo, 32 << 10, 200, 1, 100},
    {"halo-1k-1ms", halo, 1 << 10, 40, 1, 1000},
    {"halo-32k-1ms", halo, 32 << 10, 40, 1, 1000},
    {"halo-test-1k-1ms", halo_with_test, 1 << 10, 40, 1, 1000},
    {"get-epoch", get_epochs, 8, 50, 2, 0},
};

static int ascending(const void* first, const void* second) {
  const double a = *(const double*)first;
  const double b = *(const double*)second;
  return (a > b) - (a < b);
}

/* The median of the batches. */
static double microseconds_of(const struct Measure* measure) {
  double seconds[kBatches];
  computing = measure->computing_us / 1e6;
  for (int batch = 0; batch < kBatches; batch++) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int round = 0; round < measure->rounds; round++) measure->round(measure->size, round);
    seconds[batch] = MPI_Wtime() - start;
  }
  qsort(seconds, kBatches, sizeof *seconds, ascending);
  return (seconds[kBatches / 2] / measure->rounds - computing) / measure->messages * 1e6;
}

static void run(const struct Measure* measure) {
  const int one_sided = measure->round == get_epochs;
  if (one_sided) MPI_Win_create(outgoing, kWindowSize, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  const double microseconds = microseconds_of(measure);
  if (one_sided) MPI_Win_free(&window);
  if (rank == 0) printf("%s %.4f\n", measure->name, microseconds);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  outgoing = calloc(1, kLargest);
  incoming = calloc(1, kLargest);
  if (outgoing == NULL || incoming == NULL) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  MPI_Group both;
  int peer = !rank;
  MPI_Comm_group(MPI_COMM_WORLD, &both);
  MPI_Group_incl(both, 1, &peer, &other_rank);

  for (size_t i = 0; i < sizeof kMeasures / sizeof *kMeasures; i++) {
    int wanted = argc == 1;
    for (int word = 1; word < argc; word++) wanted |= strcmp(argv[word], kMeasures[i].name) == 0;
    if (wanted) run(&kMeasures[i]);
  }
  MPI_Finalize();
  return 0;
}
