// Says what holds a job up.
#pragma once

#include <string>
#include <vector>

#include "tools/datinfo/job/host_report.h"
#include "tools/datinfo/process/name_list.h"

namespace datinfo {

struct Finding {
  // In the order of how likely each is to be the cause of the others.
  enum class Kind {
    Dead,
    Stopped,
    Frozen,
    DeviceFailed,
    HostMissing,
    Missing,  // dead, or its host did not report
    NoReceive,
    Link,
    Broken,
    NotAccepting,
    NoCall,
    Unknown,  // others wait on a process that gives no status
    Deadlock,
    Moving,
    Idle,
  };

  Kind kind;
  NameList culprits;
  NameList hosts;
  NameList waiters;
  std::string sentence;
};

// The most likely culprit first; never empty.
std::vector<Finding> judge_job(Job& job);

// For JSON.
const char* name_of(Finding::Kind kind);
// By its rank, or else by its pid and host.
void add_process(NameList& list, const JobProcess& process, const SymbolTable& symbols);

}  // namespace datinfo
