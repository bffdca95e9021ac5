// How threads scale. Each drives both ends of a connection of its own, so it needs one processor and waits
// for nobody but the library.
#include <deque>
#include <future>

#include "tools/datperf/process.h"
#include "tools/datperf/steps.h"

namespace datperf {
namespace {

constexpr uint64_t kDepth = 16;
constexpr size_t kMessageSize = 8;
constexpr int kMessagesPerLookAtClock = 64;

// Two connected endpoints that share nothing with any others but the adapter.
class Loopback {
 public:
  Loopback(const Adapter& adapter, size_t index, std::chrono::seconds timeout)
      : timeout_(timeout),
        sent_(adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG)),
        received_(adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG)),
        from_(adapter.segment(index * Adapter::kAlignment, kMessageSize)),
        into_(adapter.segment(index * Adapter::kAlignment + Adapter::kAlignment / 2, kMessageSize)) {
    DAT_EVD_HANDLE connections = adapter.create_evd(kDepth, DAT_EVD_CONNECTION_FLAG);
    DAT_EVD_HANDLE arrivals = adapter.create_evd(kDepth, DAT_EVD_CR_FLAG);
    sender_ = adapter.create_endpoint(sent_, sent_, connections, kDepth, kDepth);
    receiver_ = adapter.create_endpoint(received_, received_, connections, kDepth, kDepth);
    check(dat_ep_connect(sender_, adapter.address(), adapter.listen(arrivals), DAT_TIMEOUT_INFINITE, 0,
                         nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
    const DAT_EVENT arrival = await(arrivals, DAT_CONNECTION_REQUEST_EVENT);
    check(dat_cr_accept(arrival.event_data.cr_arrival_event_data.cr_handle, receiver_, 0, nullptr),
          "dat_cr_accept");
    for (int end = 0; end < 2; ++end) await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  double messages_per_second(double seconds) const {
    DAT_LMR_TRIPLET from = from_;
    DAT_LMR_TRIPLET into = into_;
    const auto start = Clock::now();
    uint64_t messages = 0;
    for (; seconds_since(start) < seconds; messages += kMessagesPerLookAtClock) {
      for (int i = 0; i < kMessagesPerLookAtClock; ++i) {
        post_receive(receiver_, into);
        post_send(sender_, from);
        await(received_, DAT_DTO_COMPLETION_EVENT);
        await(sent_, DAT_DTO_COMPLETION_EVENT);
      }
    }
    return static_cast<double>(messages) / seconds_since(start);
  }

 private:
  DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected) const {
    DAT_EVENT event;
    DAT_RETURN status = dat_evd_dequeue(evd, &event);
    for (Patience patience(timeout_.count()); DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY; patience.spin())
      status = dat_evd_dequeue(evd, &event);
    check(status, "dat_evd_dequeue");
    if (event.event_number != expected ||
        (expected == DAT_DTO_COMPLETION_EVENT &&
         event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS))
      throw std::runtime_error("a connection between two endpoints of one adapter failed");
    return event;
  }

  std::chrono::seconds timeout_;
  DAT_EVD_HANDLE sent_;
  DAT_EVD_HANDLE received_;
  DAT_EP_HANDLE sender_ = DAT_HANDLE_NULL;
  DAT_EP_HANDLE receiver_ = DAT_HANDLE_NULL;
  DAT_LMR_TRIPLET from_;
  DAT_LMR_TRIPLET into_;
};

}  // namespace

double measure_threads(const Options& options, uint64_t adapter_count) {
  std::deque<Adapter> adapters;
  for (uint64_t i = 0; i < adapter_count; ++i)
    adapters.emplace_back(options.adapter, options.threads * Adapter::kAlignment);
  std::vector<Loopback> loopbacks;
  loopbacks.reserve(options.threads);
  for (uint64_t i = 0; i < options.threads; ++i)
    loopbacks.emplace_back(adapters[i % adapter_count], i, std::chrono::seconds(options.timeout_seconds));

  std::vector<std::future<double>> rates;
  rates.reserve(options.threads);
  for (uint64_t i = 0; i < options.threads; ++i) {
    rates.push_back(std::async(std::launch::async, [&, i] {
      if (!options.cpus.empty()) pin_to_cpu(options.cpus[i % options.cpus.size()]);
      loopbacks[i].messages_per_second(options.seconds / 10);
      return loopbacks[i].messages_per_second(options.seconds);
    }));
  }
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

}  // namespace datperf
