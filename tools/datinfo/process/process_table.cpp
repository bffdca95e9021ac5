#include "tools/datinfo/process/process_table.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "dapl/status/status.h"

namespace datinfo {
namespace {

using SocketTable = std::map<int, std::set<std::string>>;  // by the number in the name

// Empty if the process has gone, or is closed to this user.
std::string proc_file(int pid, const char* name) {
  std::string text;
  const int file = open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 16384> block;
  for (ssize_t size = 0; (size = read(file, block.data(), block.size())) > 0;)
    text.append(block.data(), size);
  close(file);
  return text;
}

// The tab-separated values of a line of /proc/PID/status.
std::vector<std::string> status_values(const std::string& status, const std::string& name) {
  std::vector<std::string> values;
  const size_t line = ('\n' + status).find('\n' + name + ":\t");
  if (line == std::string::npos) return values;
  for (size_t tab = line + name.size() + 1; tab < status.size() && status[tab] == '\t';) {
    const size_t end = status.find_first_of("\t\n", tab + 1);
    values.push_back(status.substr(tab + 1, end - tab - 1));
    tab = end;
  }
  return values;
}

bool says_stopped(const std::string& status) {
  const std::vector<std::string> state = status_values(status, "State");
  return !state.empty() && (state[0].starts_with('T') || state[0].starts_with('t'));
}

SocketTable status_sockets() {
  const std::string prefix = fmt::format(" @{}", dapl::status::kSocketPrefix);
  SocketTable sockets;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (const size_t at = line.find(prefix); at != std::string::npos)
      sockets[std::atoi(&line[at + prefix.size()])].insert(line.substr(at + 2));
  }
  return sockets;
}

dapl::JobPlace place_of(int pid) {
  const std::string environment = '\0' + proc_file(pid, "environ");
  return dapl::job_place([&](const char* variable) -> const char* {
    const std::string start = '\0' + std::string(variable) + '=';
    const size_t at = environment.find(start);
    return at != std::string::npos ? &environment[at + start.size()] : nullptr;
  });
}

// Without its place in the job.
Process process_from(int pid, const std::string& status, const SocketTable& sockets) {
  const std::vector<std::string> numbers = status_values(status, "NSpid");
  const std::vector<std::string> name = status_values(status, "Name");
  Process process{.pid = pid,
                  .own_pid = numbers.empty() ? pid : std::atoi(numbers.back().c_str()),
                  .program = name.empty() ? "" : name[0],
                  .stopped = says_stopped(status)};
  if (const auto found = sockets.find(process.own_pid); found != sockets.end())
    process.sockets.assign(found->second.begin(), found->second.end());
  return process;
}

bool is_ours(const std::string& status) {
  const std::vector<std::string> users = status_values(status, "Uid");
  return users.size() > 1 && (geteuid() == 0 || users[1] == std::to_string(geteuid()));
}

bool has_loaded_a_provider(int pid) { return proc_file(pid, "maps").find("/libdapl") != std::string::npos; }

// Nothing if the kernel does not say.
std::optional<bool> in_our_network(int pid) {
  std::error_code unknown;
  const bool same =
      std::filesystem::equivalent("/proc/self/ns/net", fmt::format("/proc/{}/ns/net", pid), unknown);
  return unknown ? std::nullopt : std::optional(same);
}

}  // namespace

std::optional<Process> find_process(int pid) {
  const std::string status = proc_file(pid, "status");
  if (status.empty()) return std::nullopt;
  Process process = process_from(pid, status, status_sockets());
  process.place = place_of(pid);
  return process;
}

std::vector<Process> dat_processes() {
  const SocketTable sockets = status_sockets();
  std::vector<Process> processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const int pid = std::atoi(entry.path().filename().c_str());
    if (pid <= 0 || !(in_our_network(pid).value_or(sockets.contains(pid)))) continue;
    const std::string status = proc_file(pid, "status");
    if (!is_ours(status)) continue;
    Process process = process_from(pid, status, sockets);
    if (!(process.own_pid == pid && !process.sockets.empty()) && !has_loaded_a_provider(pid)) continue;
    process.place = place_of(pid);
    processes.push_back(std::move(process));
  }
  std::ranges::sort(processes, {}, [](const Process& process) {
    return std::pair(static_cast<uint32_t>(process.place.rank), process.pid);
  });
  return processes;
}

bool is_stopped(int pid) { return says_stopped(proc_file(pid, "status")); }

bool shares_our_network(int pid) { return in_our_network(pid).value_or(true); }

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace datinfo
