// Judges what a process is waiting for. Posts and polls read no clock, so each snapshot is compared with the
// ones before: a request is stuck if none has completed since and no byte has moved, and an EVD is unread if
// the number of calls on it is the same. Times are therefore lower bounds.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "tools/datinfo/process/snapshot.h"

namespace datinfo {

// Something counts as stuck if two snapshots this many seconds apart find no change.
inline constexpr double kStuckAfter = 0.2;
inline constexpr std::chrono::milliseconds kBetweenSnapshots{250};

// Since the snapshot before.
struct Rate {
  double operations = 0;
  double bytes = 0;
};

// In ascending order of how wrong it looks.
enum class Severity {
  None,
  Unread,  // which is also how a process looks while it computes
  Stuck,
  Failed,
};

struct EndpointReport : dapl::status::EndpointRecord {
  Rate rate;
  bool moving = false;
  bool receive_evd_is_read = false;
  // Its requests make no progress, and that is not just because nobody polls for them.
  bool requests_stuck = false;
  Severity severity = Severity::None;
  std::string waits_for;
  double waited_seconds = 0;
};

struct AdapterReport : dapl::status::AdapterRecord {
  Severity severity() const;

  Rate rate;
  bool requests_left_waiting = false;            // connection requests, in this snapshot and the one before
  std::vector<EndpointReport> endpoint_reports;  // the worst first
};

enum class Activity {
  Moving,
  Waiting,  // it blocks on an EVD or polls it, and nothing moves
  NoCall,   // it computes, watches memory, or waits for something else
};

struct ProcessReport {
  bool healthy() const { return adapters.front().severity() < Severity::Stuck; }

  Activity activity = Activity::NoCall;
  double quiet_seconds = 0;
  std::vector<dapl::status::EvdRecord> evds_in_use;  // those for transfers first
  std::vector<AdapterReport> adapters;               // the worst first; never empty
};

// Remembers the earlier snapshots of one process.
class Assessor {
 public:
  // Of an answer that is not silent. The first report has nothing to compare with, and is only a baseline.
  ProcessReport assess(const Answer& answer);

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  // A number that is watched for change.
  struct Watched {
    // Gives the seconds for which it has been seen to stay the same.
    double note(uint64_t now_value, TimePoint now);

    uint64_t value = 0;
    TimePoint since;
  };
  struct EndpointHistory {
    dapl::status::Traffic traffic;
    uint64_t progress = 0;
    Watched requests;
    Watched refused_message;
  };
  struct AdapterHistory {
    dapl::status::AdapterRecord record;
    std::unordered_map<uint64_t, Watched> evd_calls;  // by handle
    std::unordered_map<uint64_t, EndpointHistory> endpoints;
  };

  AdapterReport assess_adapter(const dapl::status::Snapshot& snapshot, TimePoint now, AdapterHistory& history,
                               std::vector<dapl::status::EvdRecord>& evds_in_use) const;

  std::unordered_map<std::string, AdapterHistory> adapters_;  // by the name of the socket
  TimePoint last_time_;
};

}  // namespace datinfo
