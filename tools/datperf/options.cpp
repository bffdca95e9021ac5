#include "tools/datperf/options.h"

#include <fmt/format.h>

#include <sched.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <map>
#include <string_view>

namespace datperf {
namespace {

constexpr int kUsageError = 2;
constexpr uint64_t kMaxThreads = 1024;
constexpr double kLeastSeconds = 0.001;
constexpr double kMostSeconds = 3600;

uint64_t parse_size(std::string_view text) {
  static const std::map<std::string_view, int> kShifts{{"", 0}, {"K", 10}, {"M", 20}, {"G", 30}};
  uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [suffix, error] = std::from_chars(text.data(), end, number);
  const auto shift = kShifts.find({suffix, end});
  if (error != std::errc() || shift == kShifts.end() || number == 0 || number > kMaxSize >> shift->second) {
    throw CLI::ValidationError("--sizes", fmt::format("'{}' is not a size from 1 to 1G", text));
  }
  return number << shift->second;
}

std::vector<uint64_t> parse_sizes(const std::vector<std::string>& items) {
  std::vector<uint64_t> sizes;
  for (const std::string_view item : items) {
    const size_t colon = item.find(':');
    const uint64_t first = parse_size(item.substr(0, colon));
    const uint64_t last = colon == std::string_view::npos ? first : parse_size(item.substr(colon + 1));
    if (last < first) throw CLI::ValidationError("--sizes", fmt::format("'{}' runs backwards", item));
    for (uint64_t size = first; size <= last; size *= 2) sizes.push_back(size);
  }
  return sizes;
}

// A comma-separated list of words, each of which names an enumerator by its position.
template <typename Enum>
void add_choices(CLI::App& app, const char* flags, std::vector<Enum>& chosen,
                 const std::vector<std::string>& words, const char* help) {
  const auto store = [&chosen, words](const std::vector<std::string>& given) {
    chosen.clear();
    for (const std::string& word : given) {
      chosen.push_back(static_cast<Enum>(std::find(words.begin(), words.end(), word) - words.begin()));
    }
  };
  app.add_option_function<std::vector<std::string>>(flags, store, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(words));
}

CLI::Option* add_count(CLI::App& app, const char* flags, uint64_t& count, uint64_t least, uint64_t most,
                       const char* help) {
  return app.add_option(flags, count, help)
      ->type_name("N")
      ->check(CLI::Range(least, most).description(""))
      ->capture_default_str();
}

void add_placement(CLI::App& app, Options& options) {
  app.add_option("adapter", options.adapter, "A name from dat.conf, such as ofa-v2-soft")->required();
  auto* listen = app.add_option("--listen", options.listen_address, "Serve one client on this local address");
  listen->type_name("ADDRESS");
  app.add_option("--connect", options.server, "Be the client of this host")
      ->type_name("HOST")
      ->excludes(listen);
  app.add_option("--port", options.port, "The server's TCP port")->type_name("N")->capture_default_str();
  app.add_option("--cpus", options.cpus, "Pin to a CPU; or CLIENT,SERVER when both ends run here")
      ->type_name("LIST")
      ->check(CLI::Range(0, CPU_SETSIZE - 1).description(""))
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_measurements(CLI::App& app, Options& options) {
  add_choices(app, "-t,--tests", options.tests,
              {"latency", "bandwidth", "connect", "idle", "two-way", "atomic"},
              "What to measure (default: latency,bandwidth)");
  add_choices(app, "-o,--operations", options.operations, {"send", "write", "read"}, "Default: all three");
  app.add_option_function<std::vector<std::string>>(
         "-s,--sizes", [&](const auto& items) { options.sizes = parse_sizes(items); },
         "Bytes; FIRST:LAST doubles (default: 8,4K,64K,1M)")
      ->type_name("LIST")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--time", options.seconds, "Length of each measurement")
      ->type_name("SECONDS")
      ->capture_default_str();
  add_count(app, "-n,--iterations", options.iterations, 1, kMaxIterations, "Time this many messages instead")
      ->default_str("");
  add_count(app, "--verify", options.verified_messages, 0, kMaxIterations,
            "Messages checked byte for byte for each row");
  app.add_option_function<std::string>(
         "--wait",
         [&](const auto& word) { options.waiting = word == "poll" ? Waiting::Poll : Waiting::Block; },
         "dat_evd_dequeue (default) or dat_evd_wait")
      ->check(CLI::IsMember({"poll", "block"}));
  static const std::map<std::string, Watching> kWatchings{{"memory", Watching::Memory},
                                                          {"dequeuing", Watching::Dequeuing},
                                                          {"after-dequeuing", Watching::AfterDequeuing}};
  app.add_option_function<std::string>(
         "--watch", [&](const auto& word) { options.watching = kWatchings.at(word); },
         "How the target finds a write in the latency test (default: memory)")
      ->check(CLI::IsMember(kWatchings));
  app.add_option_function<std::string>(
         "--data", [&](const auto& word) { options.touch_data = word == "touched"; },
         "Whether the bandwidth test writes and reads what it moves (default: touched)")
      ->check(CLI::IsMember({"touched", "untouched"}));
  add_count(app, "--threads", options.threads, 1, kMaxThreads,
            "Compare so many threads on one adapter with an adapter each")
      ->default_str("");
  add_count(app, "--window", options.window, 1, kMaxWindow, "Requests in flight in the bandwidth test");
  add_count(app, "--signal-every", options.signal_every, 1, kMaxWindow,
            "Requests for each completion in the bandwidth test");
  add_count(app, "--idle-connections", options.idle_connections, 0, kMaxConnections,
            "Further connections kept open on the same EVDs");
  add_count(app, "--connections", options.connections, 1, kMaxConnections, "How many the connect test makes");
  add_count(app, "--timeout", options.timeout_seconds, 1, 86400,
            "Give up after this many seconds of silence");
  app.add_flag("--json", options.json, "Print JSON instead of tables");
}

// What no single validator covers. NaN passes any test of the form "not below and not above".
void check_together(const Options& options) {
  if (!(options.seconds >= kLeastSeconds && options.seconds <= kMostSeconds))
    throw CLI::ValidationError("--time", fmt::format("give {} to {} seconds", kLeastSeconds, kMostSeconds));
  if (options.sizes.empty()) throw CLI::ValidationError("--sizes", "give at least one size");
  const bool both_ends = options.listen_address.empty() && options.server.empty();
  if (options.cpus.empty() || options.cpus.size() == (both_ends ? 2U : 1U)) return;
  throw CLI::ValidationError("--cpus", both_ends ? "give two CPUs, one for each end" : "give one CPU");
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Measures a uDAPL adapter. Without --listen or --connect, both ends run on this host.",
               "datperf");
  app.set_version_flag("--version", "datperf " DATPERF_VERSION);
  add_placement(app, options);
  add_measurements(app, options);
  try {
    app.parse(argc, argv);
    check_together(options);
    if (options.threads != 0 && app.count("--tests") == 0) options.tests.clear();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return options;
}

}  // namespace datperf
