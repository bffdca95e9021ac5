// Asks the adapters of other processes for their snapshots.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "dapl/status/status.h"
#include "tools/datinfo/process/process_table.h"

namespace datinfo {

// Why a process has given no snapshot.
enum class Silence { None, Stopped, Frozen, Refused, OtherRelease, NoSocket };

struct Answer {
  Silence silence = Silence::None;
  std::map<std::string, dapl::status::Snapshot> adapters;  // by the name of the socket
  std::chrono::steady_clock::time_point time;
};

// One answer for each process. All are asked at once, so `timeout` is spent at most once.
std::vector<Answer> ask_processes(std::span<const Process> processes, std::chrono::duration<double> timeout);

// What follows the name of the process, as in "is stopped, so it cannot answer; resume it".
const char* explain(Silence silence);

}  // namespace datinfo
