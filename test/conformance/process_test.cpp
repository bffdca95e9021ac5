// The library as a guest in a process: exit, signals, cancellation, clocks, allocators and unloading.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace support {
namespace {

ADAPTER_SUITE(InAProcess, AdapterTest);

// The helper programs and libraries are built beside this program, and installed in a folder beside libdat2.
std::string helper(const std::string& file) {
  const auto beside = [](const std::string& path) { return path.substr(0, path.rfind('/') + 1); };
  if (access((beside(own_path()) + file).c_str(), F_OK) == 0) return beside(own_path()) + file;
  Dl_info registry{};
  if (dladdr(dlsym(RTLD_DEFAULT, "dat_strerror"), &registry) == 0) fail("libdat2 is not loaded");
  return beside(registry.dli_fname) + "udapl/" + file;
}

// A sanitizer must be the first library loaded, and owns malloc.
bool sanitized() { return dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes") != nullptr; }

CHILD_ROLE(exits_with_everything_busy) {
  const Host host(argument);
  const Pair pair(host);
  const Listener listener(host.ia);
  const Side asking(host);
  const EvdWaiter waiter(pair.active.receives);
  // On iWARP the kernel keeps a process from ending until its request has an answer.
  if (!host.ia.is_iwarp()) asking.ep.connect(listener.contact, {}, event_timeout());
  pair.active.ep.send(pair.active.buffer.local(), 1);
  std::exit(5);
}

TEST_P(InAProcess, ExitWithAdaptersOpenNeitherHangsNorCrashes) {
  EXPECT_EQ(Child("exits_with_everything_busy", adapter_name()).wait(), 5);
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

TEST_P(InAProcess, NoSignalIsHandledOrTaken) { EXPECT_EQ(Child("checks_signals", adapter_name()).wait(), 0); }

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
        for (const auto start = Clock::now(); !event && microseconds_since(start) < event_timeout();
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

// The dynamic linker only warns of a library that it cannot preload.
void expect_replaced(const char* function) {
  Dl_info origin{};
  ASSERT_NE(dladdr(dlsym(RTLD_NEXT, function), &origin), 0);
  EXPECT_STREQ(origin.dli_fname, std::getenv("LD_PRELOAD")) << function;
}

CHILD_ROLE(does_a_job_with_an_old_malloc) {
  for (const char* function : {"malloc", "munmap"}) expect_replaced(function);
  does_a_job_role(parent, argument);
}

CHILD_ROLE(does_a_job_with_a_stepping_clock) {
  expect_replaced("clock_gettime");
  does_a_job_role(parent, argument);
}

TEST_P(InAProcess, AReplacedMallocAndMunmapWithoutAlignedAllocServe) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer owns malloc";
  EXPECT_EQ(
      Child("does_a_job_with_an_old_malloc", adapter_name(), {"LD_PRELOAD=" + helper("libold_malloc.so")})
          .wait(),
      0);
}

TEST_P(InAProcess, StepsOfTheWallClockMoveNoDeadline) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer must be loaded first";
  EXPECT_EQ(Child("does_a_job_with_a_stepping_clock", adapter_name(),
                  {"LD_PRELOAD=" + helper("libstepping_clock.so")})
                .wait(),
            0);
}

TEST_P(InAProcess, SettingsFromOldJobScriptsAreAccepted) {
  // The retry count does not fit its three bits.
  EXPECT_EQ(Child("does_a_job", adapter_name(),
                  {"DAPL_ACK_RETRY=10", "DAPL_ACK_TIMER=22", "DAPL_UCM_REP_TIME=8000", "DAPL_UCM_RETRY=10",
                   "DAPL_UCM_CQ_SIZE=2000", "DAPL_CM_ROUTE_TIMEOUT_MS=20000", "DAPL_MAX_CM_RETRIES=15"})
                .wait(),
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
  EXPECT_EQ(Child("uses_high_descriptors", adapter_name()).wait(), 0);
}

}  // namespace
}  // namespace support
