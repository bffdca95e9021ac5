// The library as a guest in a process: fork, exec, exit, signals, clocks, descriptors and unloading.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"

namespace support {
namespace {

ADAPTER_SUITE(InAProcess, AdapterTest);

int run_child(const std::string& role, const std::string& adapter,
              std::vector<std::string> environment = {}) {
  return Child(role, adapter, std::move(environment)).wait();
}

// The helper programs and libraries are built beside this program.
std::string helper(const std::string& file) {
  const std::string program = own_path();
  return program.substr(0, program.rfind('/') + 1) + file;
}

// A sanitizer must be the first library loaded, and owns malloc.
bool sanitized() { return dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes") != nullptr; }

uint64_t cpu_microseconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
}

CHILD_ROLE(forks_with_traffic_running) {
  const Host host(argument);
  const Pair pair(host);
  const Listener listener(host.ia);
  for (int round = 0; round < 3; ++round) {
    pair.active.buffer.fill(round);
    pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), round);
    const pid_t child = fork();
    if (child == 0) std::exit(7);
    EXPECT_EQ(wait_for_exit(child), 7);
    pair.active.requests.expect_completion(round);
    EXPECT_TRUE(pair.passive.buffer.holds(round));
    transfer(pair.passive, pair.active);
  }
  EXPECT_EQ(std::system("exit 0"), 0);
  const Side client(host);
  const Side server(host);
  client.ep.connect(listener.contact);
  complete_connection(client, listener.evd, server);
  disconnect(pair.active, pair.passive);
}

TEST_P(InAProcess, AForkedChildExitsAtOnceAndHarmsNothing) {
  // The forked child has lost the event thread, and with it the only pointers to that thread's memory.
  EXPECT_EQ(run_child("forks_with_traffic_running", adapter_name(), {"LSAN_OPTIONS=detect_leaks=0"}), 0);
}

// For a forked child: stays until the test closes the channel.
[[noreturn]] void outlive(const Channel& test) {
  try {
    test.hear<bool>();
  } catch (const std::exception&) {
  }
  _exit(0);
}

CHILD_ROLE(dies_before_its_forked_child) {
  const Host host(argument);
  const Side side(host);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  if (fork() == 0) {
    parent.tell(true);
    outlive(parent);
  }
  pause();
}

TEST_P(InAProcess, AForkedChildDoesNotHideItsParentsDeath) {
  const Host host(adapter_name());
  // UD CM keeps nothing open that the peer's death would close.
  SKIP_UNLESS(host.ia.attribute("DAT_IB_PROVIDER_NAME") != "UCM");
  const Side side(host);
  const Listener listener(host.ia);
  Child peer("dies_before_its_forked_child", adapter_name());
  peer.tell(listener.contact);
  side.ep.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.hear<bool>();
  peer.kill();
  side.connection.expect_closing();
}

CHILD_ROLE(forks_while_a_peer_calls) {
  // Registered before the provider's handlers, so it runs after them, in the middle of the fork.
  static const auto* const test = &parent;
  pthread_atfork(
      [] {
        test->tell(true);
        pause_for(kQuietTime);
      },
      nullptr, nullptr);
  const Host host(argument);
  const Side side(host);
  const Listener listener(host.ia);
  parent.tell(listener.contact);
  if (fork() == 0) outlive(parent);
  side.ep.accept(listener.evd.expect_request());
  pause();
}

TEST_P(InAProcess, AForkedChildDoesNotKeepAConnectionThatWasJustArriving) {
  const Host host(adapter_name());
  SKIP_UNLESS(host.ia.attribute("DAT_IB_PROVIDER_NAME") != "UCM");
  const Side side(host);
  Child peer("forks_while_a_peer_calls", adapter_name());
  const auto contact = peer.hear<Contact>();
  peer.hear<bool>();
  side.ep.connect(contact);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.kill();
  side.connection.expect_closing();
}

CHILD_ROLE(looks_for_inheritable_descriptors) {
  const std::vector<int> inherited = open_descriptors();
  const Host host(argument);
  DAT_FD polled = -1;
  Handle cno(dat_cno_free);
  MUST(dat_cno_fd_create(host.ia, &polled, cno.out()));
  const Listener listener(host.ia);
  const Pair pair(host, {.cno = cno});
  transfer(pair.active, pair.passive);
  for (const int descriptor : open_descriptors()) {
    if (std::count(inherited.begin(), inherited.end(), descriptor) != 0) continue;
    EXPECT_NE(fcntl(descriptor, F_GETFD) & FD_CLOEXEC, 0)
        << read_link("/proc/self/fd/" + std::to_string(descriptor));
  }
}

TEST_P(InAProcess, NoDescriptorSurvivesExec) {
  EXPECT_EQ(run_child("looks_for_inheritable_descriptors", adapter_name()), 0);
}

CHILD_ROLE(exits_with_everything_busy) {
  const Host host(argument);
  const Pair pair(host);
  const Listener listener(host.ia);
  const Side asking(host);
  const EvdWaiter waiter(pair.active.receives);
  asking.ep.connect(listener.contact, {}, patience());
  pair.active.ep.send(pair.active.buffer.local(), 1);
  std::exit(5);
}

TEST_P(InAProcess, ExitWithAdaptersOpenNeitherHangsNorCrashes) {
  EXPECT_EQ(run_child("exits_with_everything_busy", adapter_name()), 5);
}

std::string status_line(const std::string& task, const std::string& key) {
  const std::string status = read_file("/proc/" + task + "/status");
  const size_t start = status.find(key) + key.size();
  return status.substr(start, status.find('\n', start) - start);
}

uint64_t signal_set(const std::string& task, const std::string& key) {
  return std::stoull(status_line(task, key), nullptr, 16);
}

CHILD_ROLE(checks_signals) {
  constexpr uint64_t kStandardSignals = 0x7fffffff;
  constexpr uint64_t kUnblockable = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1);
  const auto dispositions = [] {
    return std::vector{signal_set("self", "SigCgt:") & kStandardSignals,
                       signal_set("self", "SigIgn:") & kStandardSignals, signal_set("self", "SigBlk:")};
  };
  const auto before = dispositions();
  const Host host(argument);
  const Pair pair(host);
  transfer(pair.active, pair.passive);
  EXPECT_EQ(dispositions(), before);
  for (const int thread : thread_ids()) {
    if (thread == getpid()) continue;
    EXPECT_EQ((signal_set(std::to_string(thread), "SigBlk:") | kUnblockable) & kStandardSignals,
              kStandardSignals);
  }
}

TEST_P(InAProcess, NoSignalIsHandledOrTaken) { EXPECT_EQ(run_child("checks_signals", adapter_name()), 0); }

TEST_P(InAProcess, AnIdleConnectionWakesNoThread) {
  const Host host(adapter_name());
  const Pair pair(host);
  transfer(pair.active, pair.passive);
  const EvdWaiter waiter(pair.passive.receives);
  const auto activity = [] {
    std::string switches;
    for (const int thread : thread_ids()) {
      if (thread == gettid()) continue;
      switches += status_line(std::to_string(thread), "\nvoluntary_ctxt_switches:") + task_state(thread);
    }
    return switches;
  };
  EXPECT_TRUE(eventually([&] {
    const std::string before = activity();
    pause_for(sanitized() ? 50'000 : 300'000);  // A sanitizer's own thread wakes ten times a second.
    return before.find('R') == std::string::npos && activity() == before;
  }));
}

TEST_P(InAProcess, OnlyWaitsAreCancellationPoints) {
  bool finished = false;
  Worker([&] {
    const Contact nobody = unused_contact(Adapter(adapter_name()));
    pthread_cancel(pthread_self());
    {
      const Host host(adapter_name());
      const Side client(host);
      const Side server(host);
      const Listener listener(host.ia);
      const auto poll = [](const Evd& evd) {
        std::optional<DAT_EVENT> event;
        for (const auto start = Clock::now(); !event && microseconds_since(start) < patience();
             sched_yield()) {
          event = evd.dequeue();
        }
        return event.value();
      };
      client.ep.connect(listener.contact);
      server.ep.accept(poll(listener.evd).event_data.cr_arrival_event_data.cr_handle);
      poll(client.connection);
      server.ep.receive(server.buffer.local(), 1);
      client.ep.send(client.buffer.local(), 2);
      poll(server.receives);
      client.ep.disconnect();
      MUST(dat_ep_reset(client.ep));
      client.ep.connect(nobody);
      poll(client.connection);
    }
    finished = true;
  }).join();
  EXPECT_TRUE(finished);
}

CHILD_ROLE(does_a_job) {
  const Host host(argument);
  const Cno cno(host.ia);
  const Pair pair(host, {.buffer_size = 1 << 20, .cno = cno});
  transfer(pair.active, pair.passive, 8);
  transfer(pair.passive, pair.active, 1 << 20);

  const auto start = Clock::now();
  pair.active.receives.expect_quiet();
  pair.active.connection.expect_quiet();
  EXPECT_GE(microseconds_since(start), 2 * kQuietTime);

  const Listener deaf(host.ia);
  const Side asking(host);
  const Capture log(STDERR_FILENO);
  asking.ep.connect(deaf.contact, {}, kQuietTime);
  asking.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  EXPECT_GE(microseconds_since(start), 3 * kQuietTime);
}

TEST_P(InAProcess, AReplacedMallocWithoutAlignedAllocServes) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer owns malloc";
  EXPECT_EQ(run_child("does_a_job", adapter_name(), {"LD_PRELOAD=" + helper("libold_malloc.so")}), 0);
}

TEST_P(InAProcess, StepsOfTheWallClockMoveNoDeadline) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer must be loaded first";
  EXPECT_EQ(run_child("does_a_job", adapter_name(), {"LD_PRELOAD=" + helper("libstepping_clock.so")}), 0);
}

TEST_P(InAProcess, SettingsFromOldJobScriptsAreAccepted) {
  // The retry count does not fit its three bits.
  EXPECT_EQ(
      run_child("does_a_job", adapter_name(),
                {"DAPL_ACK_RETRY=10", "DAPL_ACK_TIMER=22", "DAPL_UCM_REP_TIME=8000", "DAPL_UCM_RETRY=10",
                 "DAPL_UCM_CQ_SIZE=2000", "DAPL_CM_ROUTE_TIMEOUT_MS=20000", "DAPL_MAX_CM_RETRIES=15"}),
      0);
}

TEST_P(InAProcess, UnloadingLeavesNoThreadBehind) {
  const std::string command =
      "'" + helper("plugin_host") + "' " + adapter_name() + " " + std::to_string(scaled(10, 1000));
  EXPECT_EQ(std::system(command.c_str()), 0);
}

CHILD_ROLE(uses_high_descriptors) {
  raise_descriptor_limit();
  for (int taken = 0; taken < 1100;) {
    taken = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    check_system_call(taken >= 0, "dup");
  }
  does_a_job_role(parent, argument);
}

TEST_P(InAProcess, DescriptorsAbove1024Work) {
  EXPECT_EQ(run_child("uses_high_descriptors", adapter_name()), 0);
}

// Takes every free descriptor below a low limit, and gives them back one at a time.
class DescriptorHoard {
 public:
  DescriptorHoard() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 64;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int taken = 0; (taken = dup(STDERR_FILENO)) >= 0;) held_.push_back(taken);
  }
  DescriptorHoard(const DescriptorHoard&) = delete;
  DescriptorHoard& operator=(const DescriptorHoard&) = delete;
  ~DescriptorHoard() { std::for_each(held_.begin(), held_.end(), close); }

  void release_one() {
    if (held_.empty()) fail("no number of free descriptors was enough");
    close(held_.back());
    held_.pop_back();
  }

 private:
  std::vector<int> held_;
};

// Repeats the step with one more free descriptor each time, until it works.
void starve(const std::function<DAT_RETURN()>& step) {
  DescriptorHoard hoard;
  for (DAT_RETURN result = 0; (result = step()) != DAT_SUCCESS; hoard.release_one()) {
    EXPECT_REFUSED(result, DAT_INSUFFICIENT_RESOURCES);
  }
}

CHILD_ROLE(runs_out_of_descriptors) {
  const Capture log(STDERR_FILENO);
  const Host host(argument);
  const Side client(host);
  const Evd requests(host.ia, DAT_EVD_CR_FLAG);
  Handle evd(dat_evd_free);
  Handle cno(dat_cno_free);
  Handle psp(dat_psp_free);
  DAT_FD polled = -1;
  Contact contact{host.ia.address()};
  connect(Side(host), Side(host));
  starve([&] { return dat_evd_create(host.ia, 4, nullptr, DAT_EVD_DTO_FLAG, evd.out()); });
  starve([&] { return dat_cno_fd_create(host.ia, &polled, cno.out()); });
  starve([&] { return dat_psp_create_any(host.ia, &contact.qualifier, requests, {}, psp.out()); });
  {
    // The request gets out, and its listener may be left with nothing to take it on.
    DescriptorHoard hoard;
    while (dat_ep_connect(client.ep, contact.address.get(), contact.qualifier, patience(), 0, nullptr, {},
                          {}) != DAT_SUCCESS) {
      hoard.release_one();
    }
    const uint64_t before = cpu_microseconds();
    pause_for(400'000);
    EXPECT_LT(cpu_microseconds() - before, 200'000U) << "a busy loop";
  }
  const Pair recovered(host);
  transfer(recovered.active, recovered.passive);
}

TEST_P(InAProcess, RunningOutOfDescriptorsIsAnErrorThatPasses) {
  EXPECT_EQ(run_child("runs_out_of_descriptors", adapter_name()), 0);
}

}  // namespace
}  // namespace support
