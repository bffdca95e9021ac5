// One function for each way to run datinfo. Each prints its report and gives the exit status.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace datinfo {

enum ExitStatus { Healthy = 0, Unusable = 1, BadUsage = 2, Degraded = 3 };

struct Options {
  bool json = false;
  bool verbose = false;
  std::chrono::duration<double> timeout{20};
  // The least locked-memory limit, in bytes, under which a host is fit for a job on RDMA hardware.
  uint64_t locked_memory = 1 << 30;
  // For --conf: NAME=TARGET for each name that is to lead elsewhere.
  std::vector<std::string> points;

  // For a check between two hosts: one listens, and the other names it.
  bool listen = false;
  std::string peer;
  unsigned qualifier = 18600;
  // For --job: the reports; none for standard input.
  std::vector<std::string> files;
  std::vector<int> pids;
  // For --pid: the time between reports, or 0 for one report.
  std::chrono::duration<double> watch{0};
};

// How long --listen waits, which is for a person to start the other command.
inline constexpr std::chrono::minutes kListenTime{10};

ExitStatus survey_entries(const Options& options);
ExitStatus show_adapter(const std::string& name, const Options& options);
ExitStatus check_adapter(const std::string& name, const Options& options);
ExitStatus suggest_conf(const Options& options);
ExitStatus list_settings(const Options& options);
ExitStatus show_processes(const Options& options);
ExitStatus show_all_processes(const Options& options);
ExitStatus show_job(const Options& options);

}  // namespace datinfo
