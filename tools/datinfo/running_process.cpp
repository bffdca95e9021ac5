#include "tools/datinfo/running_process.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>

namespace datinfo {
namespace {

namespace status = dapl::status;

// The value in a line of /proc/PID/status; of several, the last.
std::string status_field(int process, std::string_view name) {
  std::ifstream file(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return line.substr(line.rfind('\t') + 1);
  }
  return {};
}

[[noreturn]] void give_up(int process, std::string_view cause, bool may_pass = false) {
  throw Unanswered(fmt::format("process {} {}", process, cause), may_pass);
}

void require_running(int process) {
  const std::string state = status_field(process, "State:");
  if (state.empty()) give_up(process, "does not exist, or is hidden from this user");
  if (state[0] == 'T' || state[0] == 't')
    give_up(process, "is stopped, so it cannot answer; resume it", true);
}

// In a container the process knows itself by another number, which others may have too.
std::set<std::string> socket_names(int process) {
  const std::string prefix = fmt::format(" @{}{}/", status::kSocketPrefix, status_field(process, "NSpid:"));
  std::set<std::string> names;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (const size_t at = line.find(prefix); at != std::string::npos) names.insert(line.substr(at + 2));
  }
  return names;
}

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

// Null if the socket has gone, or is another process's.
Stream connect_to(const std::string& name, int process, std::chrono::duration<double> timeout) {
  Stream stream(fdopen(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "r"), fclose);
  if (!stream) throw std::system_error(errno, std::generic_category(), "socket");
  const int descriptor = fileno(stream.get());
  const auto [seconds, microseconds] = std::lldiv(static_cast<long long>(timeout.count() * 1e6), 1'000'000);
  const timeval limit{static_cast<time_t>(seconds), static_cast<suseconds_t>(microseconds)};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(descriptor, SOL_SOCKET, option, &limit, sizeof limit);

  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), length) != 0 ||
      getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid != process)
    stream.reset();
  return stream;
}

// False at the end of the stream, which an adapter that is closing may bring at any point.
template <class Record>
bool read_record(FILE* stream, int process, Record& record) {
  if (fread(&record, sizeof record, 1, stream) == 1) return true;
  if (ferror(stream) != 0 && errno == EAGAIN) {
    give_up(process,
            "does not answer: it is frozen, or held up in a proxy agent or in a command to the device", true);
  }
  return false;
}

bool read_report(FILE* stream, int process, status::Report& report) {
  if (!read_record(stream, process, report.adapter)) return false;
  if (report.adapter.format != status::kFormat)
    give_up(process, "runs on another release of the library; use the datinfo of that release");
  while (report.endpoints.size() < report.adapter.endpoints) {
    if (!read_record(stream, process, report.endpoints.emplace_back())) return false;
  }
  return true;
}

bool shares_our_network(int process) {
  std::error_code unknown;
  return std::filesystem::equivalent("/proc/self/ns/net", fmt::format("/proc/{}/ns/net", process), unknown) ||
         unknown;
}

}  // namespace

std::vector<status::Report> ask_process(int process, std::chrono::duration<double> timeout) {
  require_running(process);
  std::vector<status::Report> reports;
  bool hung_up = false;
  for (const std::string& name : socket_names(process)) {
    const Stream stream = connect_to(name, process, timeout);
    if (!stream) continue;
    status::Report report;
    if (read_report(stream.get(), process, report)) {
      reports.push_back(std::move(report));
    } else {
      hung_up = true;
    }
  }
  if (!reports.empty()) return reports;
  if (hung_up) give_up(process, "gave no answer; it answers only its own user and root");
  if (!shares_our_network(process))
    give_up(process,
            fmt::format("is in another network namespace; run datinfo under nsenter -t {} -n", process));
  give_up(process, "has no adapter open, runs with DAPL_STATUS=0, or uses OFA dapl or release 0.1");
}

}  // namespace datinfo
