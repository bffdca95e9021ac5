// What the client asks of the server: one plan for the run, then one step at a time.
#pragma once

#include <cstdint>

namespace datperf {

enum class Role { Client, Server };
enum class Operation : uint64_t { Send, Write, Read, FetchAdd, CompareSwap };
enum class Waiting : uint64_t { Poll, Block };

constexpr uint64_t kMaxSize = uint64_t{1} << 30;
constexpr uint64_t kAtomicSize = sizeof(uint64_t);
constexpr uint64_t kMaxWindow = 4096;
constexpr uint64_t kMaxConnections = 1'000'000;

// Both structures cross the control connection, so every field is a 64-bit word.
struct Plan {
  uint64_t max_size;
  uint64_t window;        // Requests in flight in a bandwidth test.
  uint64_t signal_every;  // One request in this many asks for a completion; at most `window`.
  uint64_t connections;   // The most that are open at once, beside the measured one.
  uint64_t timeout_seconds;
  Waiting waiting;
  uint64_t atomics;  // Whether the memory must allow them.
};

struct Step {
  enum class Kind : uint64_t {
    Verify,
    Latency,
    Bandwidth,
    Connect,
    Disconnect,
    Finish,
    LatencyDequeuing,       // The target of a write dequeues between looks at its memory, as an MPI does.
    LatencyAfterDequeuing,  // It dequeues for a moment, and then only looks.
    BandwidthTouching,      // Each message is written before it goes, and read when it has come.
    TwoWay,                 // Both ends stream at once.
    TwoWayTouching,
  };

  Kind kind;
  uint64_t count;  // Messages or connections.
  Operation operation;
  uint64_t size;
};

constexpr bool is_atomic(Operation operation) { return operation >= Operation::FetchAdd; }

constexpr const char* name_of(Operation operation) {
  switch (operation) {
    case Operation::Send: return "send";
    case Operation::Write: return "write";
    case Operation::Read: return "read";
    case Operation::FetchAdd: return "fetch-add";
    case Operation::CompareSwap: return "cmp-swap";
  }
  return "unknown";
}

}  // namespace datperf
