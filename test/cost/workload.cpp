// Repeats one small piece of work between marks that callgrind and strace can see, with both ends of the
// connection in this process. It prints the context switches that the work took.
//
//   workload ADAPTER PHASE COUNT [PHASE COUNT]...
#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tools/datperf/adapter.h"
#include "tools/datperf/error.h"
#include "tools/datperf/process.h"

namespace {

using datperf::check;
using namespace std::chrono_literals;

constexpr size_t kMessageSize = 8;
constexpr size_t kMpiMessageSize = 40;  // a header and a word
constexpr int kDepth = 32;
constexpr int kWarmUp = 4;
constexpr int kEmptyPolls = 16;
constexpr DAT_TIMEOUT kDeadline = 60'000'000;

void expect(bool holds, const char* failure) {
  if (!holds) throw std::runtime_error(failure);
}

void expect_success(const DAT_EVENT& event) {
  expect(event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS, "a transfer failed");
}

DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  DAT_EVENT event;
  DAT_COUNT more = 0;
  check(dat_evd_wait(evd, kDeadline, 1, &event, &more), "dat_evd_wait");
  expect(event.event_number == number, "an unexpected event arrived");
  return event;
}

bool dequeue(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  const DAT_RETURN status = dat_evd_dequeue(evd, &event);
  if (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY) return false;
  check(status, "dat_evd_dequeue");
  expect_success(event);
  return true;
}

void pause_uncounted() {
  CALLGRIND_TOGGLE_COLLECT;
  std::this_thread::sleep_for(1ms);
  CALLGRIND_TOGGLE_COLLECT;
}

long voluntary_switches(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return usage.ru_nvcsw;
}

// Tells another thread whether the one that made it is asleep.
class SleepDetector {
 public:
  SleepDetector() : fd_(open("/proc/thread-self/stat", O_RDONLY)) { expect(fd_ >= 0, "/proc is missing"); }
  SleepDetector(const SleepDetector&) = delete;
  ~SleepDetector() { close(fd_); }

  bool asleep() const {
    char text[64] = {};
    expect(pread(fd_, text, sizeof text - 1, 0) > 0, "cannot read the thread's state");
    return std::string_view(text).find(") S ") != std::string_view::npos;
  }

 private:
  int fd_;
};

// Each end has an adapter of its own, as it would in a process of its own.
struct End {
  explicit End(const char* name) : adapter(name, datperf::Adapter::kAlignment) {}

  DAT_EP_HANDLE create_endpoint(DAT_EVD_HANDLE evd) const {
    return adapter.create_endpoint(evd, evd, connections, kDepth, kDepth);
  }

  datperf::Adapter adapter;
  DAT_EVD_HANDLE transfers = adapter.create_evd(4 * kDepth, DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE connections = adapter.create_evd(kDepth, DAT_EVD_CONNECTION_FLAG);
  DAT_LMR_TRIPLET message = adapter.segment(0, kMessageSize);
};

class Workload {
 public:
  explicit Workload(const char* adapter) : sender_(adapter), receiver_(adapter), pair_(connect()) {}
  Workload(const Workload&) = delete;
  ~Workload() { event_thread_held_ = false; }

  // The steps of an MPI library's small message on shared memory, each counted alone. A ping-pong's dequeue
  // both lands the answer and returns the completion of the write before it.
  enum class Step { Post, Land, LandAndComplete, FindNothing };
  template <Step Counted>
  void step(int count) {
    const auto count_if = [](Step step, const auto& call) {
      if (step == Counted) CALLGRIND_TOGGLE_COLLECT;
      call();
      if (step == Counted) CALLGRIND_TOGGLE_COLLECT;
    };
    CALLGRIND_TOGGLE_COLLECT;
    hold_event_thread();
    for (int i = 0; i < count; ++i) {
      count_if(Step::Post, [&] { post_write(sender_, receiver_, pair_.active); });
      count_if(Step::Land, [&] { dequeue(receiver_.transfers); });
      post_write(receiver_, sender_, pair_.passive, DAT_COMPLETION_SUPPRESS_FLAG);
      count_if(Step::LandAndComplete,
               [&] { expect(dequeue(sender_.transfers), "a write has not completed"); });
      // The next write then brings no acknowledgement that is news.
      for (int j = 0; j < kEmptyPolls; ++j) dequeue(receiver_.transfers);
      // Every sixteenth does more than the others, so the one that is counted moves on.
      for (int j = 0; j < kEmptyPolls; ++j) {
        const auto find_nothing = [&] { expect(!dequeue(sender_.transfers), "an unexpected event arrived"); };
        j == i % kEmptyPolls ? count_if(Step::FindNothing, find_nothing) : find_nothing();
      }
    }
    CALLGRIND_TOGGLE_COLLECT;
  }

  // Two threads, each with a connection and EVDs of its own on the same two adapters. They take turns, and
  // say so in Valgrind's log.
  void two_threads(int count) {
    std::array<Pair, 2> pairs;
    std::array<std::array<DAT_EVD_HANDLE, 2>, 2> evds;
    for (size_t i = 0; i < pairs.size(); ++i) {
      evds[i] = {sender_.adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG),
                 receiver_.adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG)};
      pairs[i] = connect(evds[i][0], evds[i][1]);
    }
    const auto exchange = [&](size_t i) {
      DAT_LMR_TRIPLET from = sender_.adapter.segment(1024 * i, kMessageSize);
      DAT_LMR_TRIPLET into = receiver_.adapter.segment(1024 * i, kMessageSize);
      VALGRIND_PRINTF("turn %zu of %d\n", i, count);
      for (int message = 0; message < count; ++message) {
        check(dat_ep_post_recv(pairs[i].passive, 1, &into, {}, DAT_COMPLETION_DEFAULT_FLAG),
              "dat_ep_post_recv");
        check(dat_ep_post_send(pairs[i].active, 1, &from, {}, DAT_COMPLETION_DEFAULT_FLAG),
              "dat_ep_post_send");
        expect_success(await(evds[i][1], DAT_DTO_COMPLETION_EVENT));
        while (!dequeue(evds[i][0])) dequeue(evds[i][1]);
      }
      VALGRIND_PRINTF("end of turn\n");
    };
    exchange(0);
    std::thread(exchange, 1).join();
  }

  // A wait that finds nothing, on a CNO with a few idle EVDs or with many.
  void few_evds(int count) { wait_on_cno(few_evds_, 10, count); }
  void many_evds(int count) { wait_on_cno(many_evds_, 1000, count); }

  // A receive and a send between consumers that poll all the time, and so mostly find nothing.
  void polled(int count) {
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < kDepth; ++j) expect(poll_both() == 0, "an unexpected event arrived");
      post_receive();
      post_send();
      for (int events = 0; events < 2;) events += poll_both();
    }
  }

  // Each message is sent only once its receiver sleeps in dat_evd_wait. The sender waits for that with
  // clock_nanosleep and pread64, which a reader of the trace leaves out.
  void blocked(int count) {
    const SleepDetector receiver;
    std::atomic<int> posted = 0;
    std::thread sender([&] {
      for (int i = 0; i < count; ++i) {
        while (posted <= i || !receiver.asleep()) pause_uncounted();
        post_send();
        while (!dequeue(sender_.transfers)) pause_uncounted();
      }
      own_switches_ += voluntary_switches(RUSAGE_THREAD);
    });
    for (int i = 0; i < count; ++i) {
      post_receive();
      ++posted;
      expect_success(await(receiver_.transfers, DAT_DTO_COMPLETION_EVENT));
    }
    sender.join();
  }

  // Both ends: create, connect or accept, disconnect, free.
  void connections(int count) {
    for (int i = 0; i < count; ++i) end(connect());
  }

  // The same, with all of them open at once.
  void crowd(int count) {
    std::vector<Pair> pairs(count);
    for (Pair& pair : pairs) pair = connect();
    for (const Pair& pair : pairs) end(pair);
  }

  // All at once too, each with EVDs and a region of its own, which is used and then freed first.
  void separate(int count) {
    std::vector<Pair> pairs(count);
    std::vector<DAT_EVD_HANDLE> evds;
    std::vector<DAT_LMR_HANDLE> regions(count);
    DAT_EP_PARAM parameters;
    check(dat_ep_query(pair_.passive, DAT_EP_FIELD_ALL, &parameters), "dat_ep_query");
    for (int i = 0; i < count; ++i) {
      DAT_EVD_HANDLE sent = evds.emplace_back(sender_.adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG));
      DAT_EVD_HANDLE received = evds.emplace_back(receiver_.adapter.create_evd(kDepth, DAT_EVD_DTO_FLAG));
      pairs[i] = connect(sent, received);
      DAT_LMR_TRIPLET into = receiver_.message;
      check(dat_lmr_create(parameters.ia_handle, DAT_MEM_TYPE_VIRTUAL, {.for_va = receiver_.adapter.buffer()},
                           kMessageSize, parameters.pz_handle, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                           &regions[i], &into.lmr_context, nullptr, nullptr, nullptr),
            "dat_lmr_create");
      check(dat_ep_post_recv(pairs[i].passive, 1, &into, {}, {}), "dat_ep_post_recv");
      check(dat_ep_post_send(pairs[i].active, 1, &sender_.message, {}, {}), "dat_ep_post_send");
      for (DAT_EVD_HANDLE evd : {received, sent}) {
        do pause_uncounted();
        while (!dequeue(evd));
      }
    }
    for (DAT_LMR_HANDLE region : regions) check(dat_lmr_free(region), "dat_lmr_free");
    for (const Pair& pair : pairs) end(pair);
    for (DAT_EVD_HANDLE evd : evds) check(dat_evd_free(evd), "dat_evd_free");
  }

  // Those of the whole process, but for the sender of blocked().
  long switches() const { return voluntary_switches(RUSAGE_SELF) - own_switches_; }

 private:
  struct Pair {
    DAT_EP_HANDLE active;
    DAT_EP_HANDLE passive;
  };

  Pair connect() const { return connect(sender_.transfers, receiver_.transfers); }
  Pair connect(DAT_EVD_HANDLE senders, DAT_EVD_HANDLE receivers) const {
    const Pair pair{sender_.create_endpoint(senders), receiver_.create_endpoint(receivers)};
    check(dat_ep_connect(pair.active, receiver_.adapter.address(), qualifier_, kDeadline, 0, nullptr,
                         DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
    const DAT_EVENT arrival = await(arrivals_, DAT_CONNECTION_REQUEST_EVENT);
    check(dat_cr_accept(arrival.event_data.cr_arrival_event_data.cr_handle, pair.passive, 0, nullptr),
          "dat_cr_accept");
    await_at_both_ends(DAT_CONNECTION_EVENT_ESTABLISHED);
    return pair;
  }

  void end(const Pair& pair) const {
    check(dat_ep_disconnect(pair.active, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
    await_at_both_ends(DAT_CONNECTION_EVENT_DISCONNECTED);
    for (DAT_EP_HANDLE ep : {pair.active, pair.passive}) check(dat_ep_free(ep), "dat_ep_free");
  }

  void await_at_both_ends(DAT_EVENT_NUMBER number) const {
    await(sender_.connections, number);
    await(receiver_.connections, number);
  }
  void post_receive() {
    check(dat_ep_post_recv(pair_.passive, 1, &receiver_.message, {}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_recv");
  }
  void post_send() {
    check(dat_ep_post_send(pair_.active, 1, &sender_.message, {}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_send");
  }

  static void post_write(const End& from, const End& to, DAT_EP_HANDLE ep,
                         DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) {
    DAT_LMR_TRIPLET source = from.adapter.segment(0, kMpiMessageSize);
    const DAT_RMR_TRIPLET into{to.message.virtual_address, kMpiMessageSize, to.adapter.remote_key()};
    check(dat_ep_post_rdma_write(ep, 1, &source, {}, &into, flags), "dat_ep_post_rdma_write");
  }

  // Until the workload ends, so that no timer takes the traffic for a stream that has stopped: Valgrind makes
  // it slow. On one processor every frame is then part of a stream.
  void hold_event_thread() {
    if (event_thread_held_) return;
    datperf::pin_to_cpu(sched_getcpu());
    const auto stay = [](DAT_PVOID flag, DAT_EVD_HANDLE /*evd*/) {
      CALLGRIND_TOGGLE_COLLECT;
      auto& held = *static_cast<std::atomic<bool>*>(flag);
      for (held = true; held;) std::this_thread::sleep_for(10ms);
    };
    DAT_EVD_HANDLE evd = receiver_.adapter.create_evd(1, DAT_EVD_SOFTWARE_FLAG);
    DAT_EVD_PARAM parameters;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    const DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
    check(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters), "dat_evd_query");
    check(dat_cno_create(parameters.ia_handle, {&event_thread_held_, stay}, &cno), "dat_cno_create");
    check(dat_evd_modify_cno(evd, cno), "dat_evd_modify_cno");
    check(dat_evd_post_se(evd, &event), "dat_evd_post_se");
    while (!event_thread_held_) std::this_thread::sleep_for(1ms);
    // By then each lane's lock has been biased to this thread, as in a job that has run for a moment.
    for (int i = 0; i < 1 << 16; ++i) poll_both();
  }

  // The warm-up makes the CNO.
  void wait_on_cno(DAT_CNO_HANDLE& cno, int evds, int count) const {
    if (cno == DAT_HANDLE_NULL) {
      DAT_EVD_PARAM parameters;
      check(dat_evd_query(arrivals_, DAT_EVD_FIELD_ALL, &parameters), "dat_evd_query");
      check(dat_cno_create(parameters.ia_handle, DAT_OS_WAIT_PROXY_AGENT{}, &cno), "dat_cno_create");
      for (int i = 0; i < evds; ++i)
        check(dat_evd_modify_cno(receiver_.adapter.create_evd(1, DAT_EVD_DTO_FLAG), cno),
              "dat_evd_modify_cno");
      for (int i = 0; i < 100; ++i) pause_uncounted();  // for the event thread to take them on
    }
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    for (int i = 0; i < count; ++i)
      expect(dat_cno_wait(cno, 0, &evd) == DAT_QUEUE_EMPTY, "the CNO was triggered");
  }
  int poll_both() const { return int{dequeue(receiver_.transfers)} + int{dequeue(sender_.transfers)}; }

  std::atomic<bool> event_thread_held_ = false;
  End sender_;
  End receiver_;
  DAT_EVD_HANDLE arrivals_ = receiver_.adapter.create_evd(kDepth, DAT_EVD_CR_FLAG);
  DAT_CONN_QUAL qualifier_ = receiver_.adapter.listen(arrivals_);
  Pair pair_;
  DAT_CNO_HANDLE few_evds_ = DAT_HANDLE_NULL;
  DAT_CNO_HANDLE many_evds_ = DAT_HANDLE_NULL;
  long own_switches_ = 0;  // Written by the sender thread before it is joined.
};

void run_phase(Workload& workload, const char* name, int count) {
  static const std::map<std::string_view, void (Workload::*)(int)> kPhases{
      {"polled", &Workload::polled},
      {"blocked", &Workload::blocked},
      {"connections", &Workload::connections},
      {"crowd", &Workload::crowd},
      {"two_threads", &Workload::two_threads},
      {"few_evds", &Workload::few_evds},
      {"many_evds", &Workload::many_evds},
      {"separate", &Workload::separate},
      {"post", &Workload::step<Workload::Step::Post>},
      {"land", &Workload::step<Workload::Step::Land>},
      {"land_and_complete", &Workload::step<Workload::Step::LandAndComplete>},
      {"find_nothing", &Workload::step<Workload::Step::FindNothing>},
  };
  const auto phase = kPhases.find(name);
  expect(phase != kPhases.end(), "no such phase");

  std::invoke(phase->second, workload, kWarmUp);
  const long switches_before = workload.switches();
  getppid();  // The mark in a trace.
  CALLGRIND_ZERO_STATS;
  std::invoke(phase->second, workload, count);
  CALLGRIND_DUMP_STATS_AT(name);
  getppid();
  fmt::print("{} {}\n", name, workload.switches() - switches_before);
}

}  // namespace

int main(int argc, char** argv) try {
  expect(argc >= 4 && argc % 2 == 0, "usage: workload ADAPTER PHASE COUNT [PHASE COUNT]...");
  Workload workload(argv[1]);
  CALLGRIND_START_INSTRUMENTATION;
  for (int i = 2; i < argc; i += 2) run_phase(workload, argv[i], std::stoi(argv[i + 1]));
  CALLGRIND_STOP_INSTRUMENTATION;
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "workload: %s\n", error.what());
  return 1;
}
