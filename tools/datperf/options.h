// The command line.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "tools/datperf/plan.h"

namespace datperf {

enum class Test { Latency, Bandwidth, Connect, Idle, TwoWay, Atomic };
enum class Watching { Memory, Dequeuing, AfterDequeuing };

struct Options {
  std::string adapter;
  std::string listen_address;  // With neither of these two, both ends run here.
  std::string server;
  uint16_t port = 18520;
  std::vector<unsigned> cpus;

  std::vector<Test> tests{Test::Latency, Test::Bandwidth};
  std::vector<Operation> operations{Operation::Send, Operation::Write, Operation::Read};
  std::vector<uint64_t> sizes{8, 4 << 10, 64 << 10, 1 << 20};
  double seconds = 0.1;
  uint64_t iterations = 0;  // Zero: as many as fit in `seconds`.
  uint64_t verified_messages = 4;
  uint64_t window = 128;
  uint64_t signal_every = 16;
  Waiting waiting = Waiting::Poll;
  Watching watching = Watching::Memory;
  bool touch_data = true;
  uint64_t threads = 0;  // Zero: no such test.
  uint64_t idle_connections = 0;
  uint64_t connections = 100;
  uint64_t timeout_seconds = 30;
  bool json = false;

  bool wants(Test test) const { return std::find(tests.begin(), tests.end(), test) != tests.end(); }
};

// Each timed round trip takes 16 bytes of memory.
constexpr uint64_t kMaxIterations = 100'000'000;

// The options, or the exit status when help, the version or a complaint has been printed.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace datperf
