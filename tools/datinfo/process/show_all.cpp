// "datinfo --all". job/host_report.h describes its JSON.
#include <arpa/inet.h>
#include <dat2/udat.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <unistd.h>

#include <climits>
#include <memory>
#include <thread>

#include "dat/conf_parser.h"
#include "tools/datinfo/commands.h"
#include "tools/datinfo/job/host_report.h"
#include "tools/datinfo/json.h"
#include "tools/datinfo/process/summary.h"

namespace datinfo {
namespace {

struct Sample {
  Process process;
  Silence silence = Silence::None;
  ProcessReport report;  // unless it is silent
};

std::vector<Sample> sample_processes(std::chrono::duration<double> timeout) {
  std::vector<Process> processes = dat_processes();
  std::vector<Sample> samples;
  std::vector<Assessor> assessors(processes.size());
  std::vector<Answer> answers = ask_processes(processes, timeout);
  const auto second_look = std::chrono::steady_clock::now() + kBetweenSnapshots;
  for (size_t i = 0; i < processes.size(); ++i) {
    samples.push_back({processes[i], answers[i].silence});
    if (answers[i].silence == Silence::None) {
      assessors[i].assess(std::exchange(answers[i], {}));
    } else {
      processes[i].sockets.clear();  // so that it does not use up the timeout again
    }
  }
  if (processes.empty()) return samples;

  std::this_thread::sleep_until(second_look);
  answers = ask_processes(processes, timeout);
  for (size_t i = 0; i < samples.size(); ++i) {
    Sample& sample = samples[i];
    if (sample.silence != Silence::None || (sample.silence = answers[i].silence) != Silence::None) continue;
    sample.report = assessors[i].assess(std::exchange(answers[i], {}));
    // MPI_Init may have set the variable after the program had started.
    if (const int rank = sample.report.adapters.front().process.rank; rank >= 0)
      sample.process.place.rank = rank;
  }
  return samples;
}

const char* state_of(const Sample& sample) {
  switch (sample.silence) {
    case Silence::None: return name_of(sample.report.activity);
    case Silence::Stopped: return "stopped";
    case Silence::Frozen: return "frozen";
    default: return "unknown";
  }
}

void print_table(const std::vector<Sample>& samples) {
  if (samples.empty())
    return fmt::print("no process of this user uses DAT on {}\n", dat::printable(host_name()));
  const auto print_row = [](const auto& pid, const auto& rank, std::string_view program,
                            std::string_view traffic, std::string_view waits) {
    std::puts(
        dat::printable(fmt::format("{:>7} {:>5}  {:<15}  {:<25}  {}", pid, rank, program, traffic, waits))
            .c_str());
  };
  print_row("PID", "RANK", "PROGRAM", "TRAFFIC", "WAITS FOR");
  for (const auto& [process, silence, report] : samples) {
    const std::string rank = process.place.rank >= 0 ? std::to_string(process.place.rank) : "-";
    if (silence == Silence::None) {
      print_row(process.pid, rank, process.program, traffic_words(report), wait_words(report));
    } else {
      print_row(process.pid, rank, process.program, silence == Silence::Stopped ? "stopped" : "unknown",
                explain(silence));
    }
  }
}

// Writes whole lines, and no more at once than a pipe takes in one piece, since other hosts may share it.
class RecordWriter {
 public:
  explicit RecordWriter(const std::string& id) { append_value(start_ = R"({"report":)", id); }

  RecordWriter& begin(std::string_view type) {
    line_ = start_;
    return add("type", type);
  }
  template <class Value>
  RecordWriter& add(std::string_view key, const Value& value) {
    line_.append(",\"").append(key).append("\":");
    append_value(line_, value);
    return *this;
  }
  RecordWriter& add_rank(std::string_view key, int rank) {
    return rank >= 0 ? add(key, rank) : add(key, nullptr);
  }
  void end() {
    line_ += "}\n";
    if (unflushed_ + line_.size() > PIPE_BUF) {
      std::fflush(stdout);
      unflushed_ = 0;
    }
    unflushed_ += std::fwrite(line_.data(), 1, line_.size(), stdout);
    ++lines_;
  }
  uint64_t lines() const { return lines_; }

 private:
  // A host can have a hundred thousand connections, for which the JSON library alone would take seconds.
  template <class Value>
  static void append_value(std::string& line, const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      line += fmt::to_string(value);
    } else if constexpr (std::is_null_pointer_v<Value> || std::is_floating_point_v<Value>) {
      line += Json(value).dump();
    } else if (const std::string_view text = value; std::ranges::all_of(text, is_plain)) {
      line.append(1, '"').append(text).append(1, '"');
    } else {
      line += Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    }
  }
  static bool is_plain(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

  std::string start_;
  std::string line_;
  size_t unflushed_ = 0;
  uint64_t lines_ = 0;
};

// They tell --job on which host a peer was, if that is dead and only its address is known.
void write_addresses(RecordWriter& out) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    const int family = item->ifa_addr != nullptr ? item->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    const size_t offset =
        family == AF_INET ? offsetof(sockaddr_in, sin_addr) : offsetof(sockaddr_in6, sin6_addr);
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(family, reinterpret_cast<const char*>(item->ifa_addr) + offset, text.data(), text.size());
    out.begin("address").add("address", text.data()).end();
  }
}

// Null for an endpoint that has no connection and has had none.
const char* connection_state(const EndpointReport& endpoint) {
  using dapl::status::Phase;
  if (endpoint.phase == Phase::Handshake) return "connecting";
  if (endpoint.phase == Phase::Connected) return "connected";
  if (endpoint.phase != Phase::Ended) return nullptr;
  if (endpoint.peer_vanished != 0) return "lost";
  if (endpoint.closing_event == DAT_CONNECTION_EVENT_BROKEN) return "broken";
  return endpoint.closing_event == DAT_CONNECTION_EVENT_DISCONNECTED ? "closed" : nullptr;
}

void write_connection(RecordWriter& out, int pid, const AdapterReport& adapter,
                      const EndpointReport& endpoint) {
  const char* const state = connection_state(endpoint);
  if (state == nullptr) return;
  out.begin("connection").add("pid", pid).add("state", state);
  out.add("address", adapter.address.view()).add("peer", endpoint.peer.view());
  out.add("active", endpoint.active != 0)
      .add("qualifier", endpoint.qualifier)
      .add("port", endpoint.active_port);
  if (const dapl::ProcessIdentity& peer = endpoint.peer_process; peer.known())
    out.add("peer_host", peer.host_name()).add("peer_pid", peer.pid).add_rank("peer_rank", peer.rank);
  out.add("outstanding", endpoint.outstanding.operations).add("receives_posted", endpoint.receives_posted);
  out.add("sent", endpoint.messages_sent).add("received", endpoint.totals.receives.operations);
  const bool handshake_stuck =
      endpoint.phase == dapl::status::Phase::Handshake && endpoint.severity == Severity::Stuck;
  for (const auto& [flag, set] :
       {std::pair{"moving", endpoint.moving},
        {"reading", endpoint.receive_evd_is_read},
        {"stuck", endpoint.requests_stuck || handshake_stuck},
        {"refused", endpoint.requests_stuck && endpoint.refused != 0},
        {"lacks_receive", endpoint.lacks_receive != 0 && endpoint.severity == Severity::Stuck}}) {
    if (set) out.add(flag, true);
  }
  out.end();
}

void write_process(RecordWriter& out, const Sample& sample) {
  constexpr size_t kLongestWords = 400;
  const auto& [process, silence, report] = sample;
  out.begin("process")
      .add("pid", process.pid)
      .add_rank("rank", process.place.rank)
      .add("ranks", process.place.ranks);
  out.add("program", process.program).add("state", state_of(sample)).add("own_pid", process.own_pid);
  if (silence != Silence::None) return out.add("cause", explain(silence)).end();
  out.add("own_host", report.adapters.front().process.host_name()).add("still_seconds", report.quiet_seconds);
  out.add("waits_for", wait_words(report).substr(0, kLongestWords));
  out.add("device_failed",
          std::ranges::any_of(report.adapters, [](const AdapterReport& of) { return of.failed != 0; }));
  out.add("not_accepting", std::ranges::any_of(report.adapters, &AdapterReport::requests_left_waiting)).end();
  for (const AdapterReport& adapter : report.adapters) {
    for (const EndpointReport& endpoint : adapter.endpoint_reports)
      write_connection(out, process.pid, adapter, endpoint);
  }
}

void write_records(const std::vector<Sample>& samples) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  RecordWriter out(fmt::format("{}/{}.{:x}", host_name(), getpid(), now.count() & 0xfffff));
  out.begin("host").add("format", kHostReportFormat).add("host", host_name()).end();
  write_addresses(out);
  for (const Sample& sample : samples) write_process(out, sample);
  out.begin("end").add("lines", out.lines() + 1).end();
}

}  // namespace

ExitStatus show_all_processes(const Options& options) {
  const std::vector<Sample> samples = sample_processes(options.timeout);
  if (options.json) {
    write_records(samples);
    // A launcher may end the other hosts' tasks if one of them fails.
    return Healthy;
  }
  print_table(samples);
  const bool troubled = std::ranges::any_of(samples, [](const Sample& sample) {
    if (sample.silence == Silence::None) return !sample.report.healthy();
    return sample.silence == Silence::Stopped || sample.silence == Silence::Frozen;
  });
  return troubled ? Degraded : Healthy;
}

}  // namespace datinfo
