// What an open adapter says of itself, to `datinfo --pid` and at its close. It holds no key and no payload.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace dapl::status {

// Each adapter listens on an abstract Unix socket, named by this, the process's number, '/' and a number that
// others cannot guess and so cannot take first. It answers a connection with one AdapterRecord, then its
// EndpointRecords.
inline constexpr std::string_view kSocketPrefix = "dapl-status/";
// Raise it with any change to the records. Their layout is the same for processes of 32 and 64 bits.
inline constexpr uint64_t kFormat = 1;

// Something counts as stuck if two looks this many seconds apart find no change.
inline constexpr double kStuckAfter = 0.2;

template <size_t Size>
struct Text {
  static_assert(Size % sizeof(uint64_t) == 0);

  void assign(std::string_view text) {
    bytes.fill('\0');
    text.copy(bytes.data(), Size);
  }
  std::string_view view() const { return {bytes.begin(), std::ranges::find(bytes, '\0')}; }
  bool empty() const { return bytes[0] == '\0'; }

  std::array<char, Size> bytes{};
};

struct Traffic {
  Traffic& operator+=(const Traffic& other) {
    operations += other.operations;
    bytes += other.bytes;
    return *this;
  }

  uint64_t operations = 0;
  uint64_t bytes = 0;
};

// Requests are counted when they are posted, and receives when they complete. The target of an RDMA transfer
// counts nothing.
struct Totals {
  Totals& operator+=(const Totals& other) {
    sends += other.sends;
    writes += other.writes;
    reads += other.reads;
    receives += other.receives;
    return *this;
  }
  Traffic all() const {
    Traffic sum = sends;
    return ((sum += writes) += reads) += receives;
  }

  Traffic sends;
  Traffic writes;
  Traffic reads;  // and atomics
  Traffic receives;
};

// Since the last look, whoever took it.
struct Rate {
  double operations = 0;
  double bytes = 0;
};

// In ascending order of how wrong it looks.
enum class Concern : uint64_t {
  None,
  Unread,  // which is also how a process looks while it computes
  Stuck,
  Failed,
};

struct EndpointRecord {
  uint64_t handle = 0;
  uint64_t qualifier = 0;
  uint64_t peer_process = 0;  // 0 if unknown
  Text<64> peer;
  Text<24> state;
  Text<48> path;
  Text<104> no_better_path;  // the reason; empty on the best one
  Totals totals;
  Rate rate;
  Traffic outstanding;  // requests
  Text<32> oldest_request;
  uint64_t receives_posted = 0;
  uint64_t completions_unread = 0;
  Concern concern = Concern::None;
  Text<160> waits_for;
  double waited_seconds = 0;  // at least
};

struct AdapterRecord {
  uint64_t format = kFormat;
  uint64_t endpoints = 0;
  Text<256> name;
  Text<16> provider;
  Text<64> device;
  Text<64> address;
  uint64_t failed = 0;
  uint64_t regions = 0;
  uint64_t service_points = 0;
  uint64_t requests_unanswered = 0;  // connection requests
  uint64_t connections_made = 0;
  uint64_t connections_failed = 0;
  Totals totals;  // with those of the endpoints that have been freed
  Rate rate;
};

struct Report {
  AdapterRecord adapter;
  std::vector<EndpointRecord> endpoints;  // the worst first
};

}  // namespace dapl::status
