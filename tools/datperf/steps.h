// The steps of a run. Both ends call the same function with the same step, and it leaves nothing posted.
// Results are meaningful at the client.
#pragma once

#include <cstdint>

#include "tools/datperf/options.h"
#include "tools/datperf/plan.h"
#include "tools/datperf/side.h"

namespace datperf {

struct Latency {
  double median_us;
  double p99_us;
};

struct Footprint {
  uint64_t resident_bytes;
  uint64_t descriptors;
};

struct Opening {
  double seconds;
  Footprint growth;  // Of the end that grew more.
};

// Moves `step.count` different patterns, checks every byte, and throws at the first wrong one.
void verify(const Side& side, const Step& step);
// Half a round trip for sends and writes; a whole one for reads and atomic operations.
Latency measure_latency(const Side& side, const Step& step);
// The seconds that `step.count` messages took to arrive.
double measure_stream(const Side& side, const Step& step);
// The same for `step.count` messages each way.
double measure_two_way(const Side& side, const Step& step);
// These two go round a measurement, and do nothing unless its operation is atomic.
void reset_atomic_word(const Side& side, const Step& step);
void check_atomic_word(const Side& side, const Step& step, uint64_t operations);
// Makes `step.count` idle connections and sends one message each way on each.
Opening open_connections(Side& side, const Step& step);
// By the client alone: the messages per second that all of `options.threads` move, on so many adapters.
double measure_threads(const Options& options, uint64_t adapter_count);

}  // namespace datperf
