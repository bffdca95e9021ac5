#include <algorithm>
#include <thread>

#include "tools/datperf/ends.h"
#include "tools/datperf/process.h"
#include "tools/datperf/report.h"
#include "tools/datperf/steps.h"

namespace datperf {
namespace {

Field number(const char* key, const char* heading, double value, int decimals) {
  return {key, heading, value, decimals};
}

Field whole(const char* key, const char* heading, uint64_t value) {
  return {key, heading, static_cast<double>(value)};
}

// A stream whose data is touched takes turns between buffers, up to about this much memory for each slot.
constexpr uint64_t kStreamMemory = 1 << 20;

Plan plan_for(const Options& options) {
  const uint64_t largest =
      std::max(kAtomicSize, *std::max_element(options.sizes.begin(), options.sizes.end()));
  const bool touching = options.touch_data && (options.wants(Test::Bandwidth) || options.wants(Test::TwoWay));
  return {.max_size = touching ? std::clamp(kStreamMemory, largest, largest * options.window) : largest,
          .window = options.window,
          .signal_every = std::min(options.signal_every, options.window),
          .connections = std::max(options.idle_connections, options.connections),
          .timeout_seconds = options.timeout_seconds,
          .waiting = options.waiting,
          .atomics = options.wants(Test::Atomic) ? 1U : 0U};
}

class Client {
 public:
  Client(const Options& options, const Control& control)
      : options_(options),
        side_(options.adapter, Role::Client, plan_for(options), control),
        report_(options.json) {}

  void run() {
    side_.control().send(kGreeting);
    side_.control().send(side_.plan());
    side_.establish();
    report_.set_origin(origin_of(options_.adapter, side_.ia(), side_.ep()));
    // First, while the heap has no freed memory that would hide the connections' own.
    if (options_.wants(Test::Connect)) report_connections();
    if (options_.idle_connections > 0) {
      open_connections(side_, announce({Step::Kind::Connect, options_.idle_connections}));
    }
    if (options_.wants(Test::Latency) || options_.wants(Test::Bandwidth) || options_.wants(Test::TwoWay)) {
      for (const Operation operation : options_.operations) {
        for (const uint64_t size : options_.sizes) report_transfers(operation, size);
      }
    }
    if (options_.wants(Test::Atomic)) {
      for (const Operation operation : {Operation::FetchAdd, Operation::CompareSwap})
        report_atomics(operation);
    }
    if (options_.threads > 0) report_threads();
    if (options_.wants(Test::Idle)) report_idleness();
    announce({Step::Kind::Finish});
    side_.finish();
  }

 private:
  Step announce(const Step& step) const {
    side_.control().send(step);
    return step;
  }

  // Warms up, and sets the count of `step` to what will fill the time allowed.
  template <typename Measure>
  Step calibrate(Step step, Measure measure) const {
    if (options_.iterations > 0) {
      step.count = options_.iterations / 10 + 1;
      measure(side_, announce(step));
      step.count = options_.iterations;
      return step;
    }
    for (step.count = 4;; step.count *= 2) {
      const auto start = Clock::now();
      measure(side_, announce(step));
      const double seconds = seconds_since(start);
      if (seconds < options_.seconds / 10 && step.count < kMaxIterations / 10) continue;
      const double fitting = static_cast<double>(step.count) * options_.seconds / seconds;
      step.count = std::clamp<uint64_t>(static_cast<uint64_t>(fitting), step.count, kMaxIterations);
      return step;
    }
  }

  Step::Kind latency_kind(Operation operation) const {
    if (operation != Operation::Write || options_.watching == Watching::Memory) return Step::Kind::Latency;
    return options_.watching == Watching::Dequeuing ? Step::Kind::LatencyDequeuing
                                                    : Step::Kind::LatencyAfterDequeuing;
  }

  void report_threads() {
    const double shared = measure_threads(options_, 1);
    const double apart = measure_threads(options_, options_.threads);
    report_.add({
        whole("threads", "threads", options_.threads),
        number("one_adapter_messages_per_s", "messages/s on one adapter", shared, 0),
        number("adapter_each_messages_per_s", "with an adapter each", apart, 0),
    });
  }

  void add_latency(Row& row, Operation operation, uint64_t size) const {
    const Step step = calibrate({latency_kind(operation), 0, operation, size}, measure_latency);
    const Latency latency = measure_latency(side_, announce(step));
    row.push_back(number("median_us", "median us", latency.median_us, 3));
    row.push_back(number("p99_us", "99% us", latency.p99_us, 3));
  }

  template <typename Measure>
  double messages_per_second(const Step& uncounted, Measure measure) const {
    const Step step = calibrate(uncounted, measure);
    return static_cast<double>(step.count) / measure(side_, announce(step));
  }

  void report_atomics(Operation operation) {
    Row row{{"operation", "operation", name_of(operation)}, whole("bytes", "bytes", kAtomicSize)};
    add_latency(row, operation, kAtomicSize);
    const double rate =
        messages_per_second({Step::Kind::Bandwidth, 0, operation, kAtomicSize}, measure_stream);
    row.push_back(number("messages_per_s", "messages/s", rate, 0));
    report_.add(row);
  }

  void report_transfers(Operation operation, uint64_t size) {
    Row row{{"operation", "operation", name_of(operation)}, whole("bytes", "bytes", size)};
    const double megabytes = static_cast<double>(size) / 1e6;
    if (options_.wants(Test::Latency)) add_latency(row, operation, size);
    if (options_.wants(Test::Bandwidth)) {
      const auto kind = options_.touch_data ? Step::Kind::BandwidthTouching : Step::Kind::Bandwidth;
      const double rate = messages_per_second({kind, 0, operation, size}, measure_stream);
      row.push_back(number("messages_per_s", "messages/s", rate, 0));
      row.push_back(number("mb_per_s", "MB/s", rate * megabytes, 2));
    }
    if (options_.wants(Test::TwoWay)) {
      const auto kind = options_.touch_data ? Step::Kind::TwoWayTouching : Step::Kind::TwoWay;
      const double rate = 2 * messages_per_second({kind, 0, operation, size}, measure_two_way);
      row.push_back(number("two_way_messages_per_s", "two-way messages/s", rate, 0));
      row.push_back(number("two_way_mb_per_s", "two-way MB/s", rate * megabytes, 2));
    }
    if (options_.verified_messages > 0) {
      verify(side_, announce({Step::Kind::Verify, options_.verified_messages, operation, size}));
      row.push_back(whole("verified_messages", "verified", options_.verified_messages));
    }
    report_.add(row);
  }

  void report_connections() {
    const Opening opening = open_connections(side_, announce({Step::Kind::Connect, options_.connections}));
    announce({Step::Kind::Disconnect});
    const auto start = Clock::now();
    side_.end_idle_connections();
    const double closing_seconds = seconds_since(start);

    const auto count = static_cast<double>(options_.connections);
    report_.add({
        number("connections", "connections", count, 0),
        number("connections_per_s", "per second", count / opening.seconds, 0),
        number("connect_us", "connect us", opening.seconds * 1e6 / count, 1),
        number("disconnect_us", "disconnect us", closing_seconds * 1e6 / count, 1),
        number("resident_kib", "KiB each", static_cast<double>(opening.growth.resident_bytes) / 1024 / count,
               2),
        number("descriptors", "descriptors each", static_cast<double>(opening.growth.descriptors) / count, 2),
    });
  }

  void report_idleness() {
    const std::chrono::duration<double> period(options_.seconds);
    std::this_thread::sleep_for(
        std::chrono::milliseconds(100));  // Lets the provider see that polling is over.
    report_cpu_use("sleeping", [&] { std::this_thread::sleep_for(period); });
    report_cpu_use("waiting", [&] {
      DAT_EVENT event;
      DAT_COUNT more = 0;
      const DAT_RETURN status =
          dat_evd_wait(side_.receive_evd(), static_cast<DAT_TIMEOUT>(period.count() * 1e6), 1, &event, &more);
      if (status == DAT_SUCCESS) throw std::runtime_error("an event arrived on an idle connection");
      if (DAT_GET_TYPE(status) != DAT_TIMEOUT_EXPIRED) throw_dat_error(status, "dat_evd_wait");
    });
  }

  template <typename Idle>
  void report_cpu_use(const char* state, Idle idle) {
    const auto start = Clock::now();
    const CpuUse before = cpu_use();
    idle();
    const CpuUse after = cpu_use();
    report_.add({
        {"state", "state", state},
        number("cpu_percent", "CPU %", (after.seconds - before.seconds) * 100 / seconds_since(start), 4),
        whole("context_switches", "context switches", after.context_switches - before.context_switches),
    });
  }

  const Options& options_;
  Side side_;
  Report report_;
};

}  // namespace

void run_client(const Options& options, const Control& control) { Client(options, control).run(); }

}  // namespace datperf
