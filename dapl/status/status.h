// What an open adapter tells datinfo of itself: counts and states, which datinfo judges by comparing two
// snapshots. It holds no key and no payload.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dapl/base/identity.h"

namespace dapl::status {

// Each adapter listens on an abstract Unix socket, named by this, the process's number, '/' and a number that
// others cannot guess and so cannot take first. It answers a connection with one AdapterRecord, then its
// EvdRecords, then its EndpointRecords.
inline constexpr std::string_view kSocketPrefix = "dapl-status/";
// Raise it with any change to the records. Their layout is the same for processes of 32 and 64 bits.
inline constexpr uint64_t kFormat = 2;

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

struct EvdRecord {
  uint64_t handle = 0;
  uint64_t calls = 0;    // dequeues and waits
  uint32_t streams = 0;  // DAT_EVD_FLAGS
  uint32_t awaited = 0;  // a thread waits on it, or on its CNO
};

enum class Phase : uint8_t { Unconnected, Handshake, Connected, Ended };

// Taking a snapshot polls no queue. So an operation that the device has finished counts as outstanding, or as
// posted, until the program reads its EVD.
struct EndpointRecord {
  // The requests that have completed. The totals leave out binds, so it is low while one is outstanding.
  uint64_t completed() const {
    const uint64_t requests = totals.all().operations - totals.receives.operations;
    return requests - std::min(requests, outstanding.operations);
  }
  // Grows whenever anything is sent, completes or arrives.
  uint64_t progress() const { return totals.all().operations + completed() + bytes_moved; }

  uint64_t handle = 0;
  uint64_t request_evd = 0;
  uint64_t receive_evd = 0;
  Text<24> state;

  Text<64> peer;
  ProcessIdentity peer_process;  // where the handshake carries it
  uint64_t qualifier = 0;
  uint64_t active_port = 0;  // 0 where the transport has none
  Text<48> path;
  Text<104> no_better_path;  // the reason; empty on the best one

  Totals totals;
  uint64_t messages_sent = 0;  // the requests that need a receive
  uint64_t bytes_moved = 0;    // changes while a request moves, if the device can see that
  Traffic outstanding;         // requests
  Text<32> oldest_request;
  uint64_t receives_posted = 0;
  uint64_t completions_unread = 0;

  // The stage of a handshake, or what the device would blame if the oldest request were stuck.
  Text<128> stall_reason;
  uint64_t handshake_nanoseconds = 0;
  uint64_t closing_event = 0;  // once it has ended

  Phase phase = Phase::Unconnected;
  uint8_t active = 0;
  uint8_t peer_vanished = 0;      // without a disconnect, while work was posted
  uint8_t awaits_completion = 0;  // not all requests are suppressed
  uint8_t oldest_is_message = 0;
  uint8_t refused = 0;        // the device knows that the peer has no receive for the oldest request
  uint8_t lacks_receive = 0;  // the device knows that a message of the peer's waits for one here
  uint8_t unused = 0;
};

struct AdapterRecord {
  uint64_t format = kFormat;
  uint64_t evds = 0;
  uint64_t endpoints = 0;
  ProcessIdentity process;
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

  // Changes with any endpoint's progress, and with each new connection.
  uint64_t progress = 0;
  // Since the first snapshot that found this progress, whoever asked for that.
  uint64_t quiet_nanoseconds = 0;
};

struct Snapshot {
  AdapterRecord adapter;
  std::vector<EvdRecord> evds;
  std::vector<EndpointRecord> endpoints;
};

}  // namespace dapl::status
