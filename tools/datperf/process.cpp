#include "tools/datperf/process.h"

#include <dirent.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include <ctime>
#include <fstream>
#include <string>

#include "tools/datperf/error.h"

namespace datperf {

CpuUse cpu_use() {
  timespec time{};
  rusage usage{};
  if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) != 0 || getrusage(RUSAGE_SELF, &usage) != 0) {
    throw_errno("cannot read the CPU time");
  }
  return {static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9,
          static_cast<uint64_t>(usage.ru_nvcsw + usage.ru_nivcsw)};
}

// smaps_rollup counts pages when read; the figure in statm lags behind.
uint64_t resident_bytes() {
  std::ifstream rollup("/proc/self/smaps_rollup");
  uint64_t kibibytes = 0;
  for (std::string word; rollup >> word;) {
    if (word == "Rss:" && rollup >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("cannot read /proc/self/smaps_rollup");
}

uint64_t open_descriptors() {
  DIR* const folder = opendir("/proc/self/fd");
  if (!folder) throw_errno("cannot read /proc/self/fd");
  uint64_t count = 0;
  while (const dirent* entry = readdir(folder)) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

void pin_to_cpu(unsigned cpu) {
  const std::string failure = fmt::format("cannot run on CPU {}", cpu);
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) throw_errno(failure.c_str());
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);  // If refused, a run that needs more says so when it runs out.
}

}  // namespace datperf
