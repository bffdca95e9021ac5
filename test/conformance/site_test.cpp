// Processes as batch systems and sites set them up, and change them while they run.
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "test/conformance/injected_clock.h"
#include "test/conformance/other_threads.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/child.h"
#include "test/support/names.h"
#include "test/support/process.h"

namespace support {
namespace {

constexpr uid_t kNobody = 65534;
constexpr size_t kLargeTransfer = 1 << 20;

class AtASite : public AdapterTest {
 protected:
  static int run(const char* role, std::vector<std::string> environment = {}) {
    return Child(role, adapter_name(), std::move(environment)).wait();
  }
};
ON_EVERY_ADAPTER(AtASite);

void set_limit(int resource, rlim_t value) {
  rlimit limit{};
  check_system_call(getrlimit(static_cast<__rlimit_resource>(resource), &limit) == 0, "getrlimit");
  limit.rlim_cur = std::min(value, limit.rlim_max);
  check_system_call(setrlimit(static_cast<__rlimit_resource>(resource), &limit) == 0, "setrlimit");
}

// Root is exempt from some limits. It opens the adapter once first, for the files that only it can read.
void become_ordinary_user() {
  if (geteuid() != 0) return;
  check_system_call(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0, "setuid");
}

// Every kind of transfer, small and large.
void exercise(const Pair& pair) {
  transfer(pair.active, pair.passive);
  transfer(pair.passive, pair.active, pair.passive.buffer.size());
  pair.active.buffer.fill(3);
  pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), 1);
  pair.active.requests.expect_completion(1);
  pair.passive.ep.read(pair.passive.buffer.local(), pair.active.buffer.remote(), 2);
  pair.passive.requests.expect_completion(2);
  EXPECT_TRUE(pair.passive.buffer.holds(3));
}

void close_standard_streams() {
  for (int fd = 0; fd < 3; ++fd) close(fd);
}

void use_with_standard_streams_closed(const Host& host) {
  const Pair pair(host);
  const Listener listener(host.ia);
  DAT_FD descriptor = -1;
  Handle cno(dat_cno_free);
  MUST(dat_cno_fd_create(host.ia, &descriptor, cno.out()));
  { const EvdWaiter sleeper(pair.active.receives); }
  for (int fd = 0; fd < 3; ++fd) EXPECT_EQ(write(fd, "text\n", 5), -1) << fd;
  exercise(pair);
  // The library holds a closed stream's number for an instant, when it reads a file.
  EXPECT_TRUE(
      eventually([] { return fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0; }));
}

CHILD_ROLE(closes_streams_before_the_open) {
  close_standard_streams();
  use_with_standard_streams_closed(Host(argument));
}

CHILD_ROLE(closes_streams_after_the_open) {
  const Host host(argument);
  close_standard_streams();
  use_with_standard_streams_closed(host);
}

TEST_P(AtASite, TheNumbersOfClosedStandardStreamsStayFree) {
  EXPECT_EQ(run("closes_streams_before_the_open", {"DAPL_DBG_TYPE=0xff"}), 0);
  EXPECT_EQ(run("closes_streams_after_the_open", {"DAPL_DBG_TYPE=0xff"}), 0);
}

CHILD_ROLE(logs_to_a_pipe_that_nobody_reads) {
  std::array<int, 2> ends{};
  check_system_call(pipe(ends.data()) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0,
                    "pipe");
  signal(SIGPIPE, SIG_DFL);
  const Host host(argument);
  exercise(Pair(host));
}

TEST_P(AtASite, ALogThatCannotBeWrittenEndsNoProgram) {
  // The second makes libibverbs print a warning of its own.
  EXPECT_EQ(run("logs_to_a_pipe_that_nobody_reads", {"DAPL_DBG_TYPE=0xff", "RDMAV_DRIVERS=absent"}), 0);
}

CHILD_ROLE(forks_with_a_connection) {
  // librdmacm keeps descriptors of its own from the first open.
  Host(argument).ia.free();
  const std::vector<int> before = open_descriptors();
  const auto shared_mappings = [] {
    return read_file("/proc/self/maps").find("/memfd:") != std::string::npos;
  };
  const Host host(argument);
  const Pair pair(host);
  const Listener listener(host.ia);
  exercise(pair);
  const pid_t child = fork();
  if (child == 0) {
    // The event loop's own three stay open: an epoll set, a timer and a wake-up. No peer can notice those.
    int kept = 0;
    for (const int fd : open_descriptors()) {
      if (std::ranges::count(before, fd) != 0) continue;
      const std::string kind = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd));
      if (++kept > 3 || !kind.starts_with("anon_inode:") || (fcntl(fd, F_GETFD) & FD_CLOEXEC) == 0) _exit(1);
    }
    _exit(shared_mappings() ? 2 : 0);
  }
  EXPECT_EQ(wait_for_exit(child), 0);
}

TEST_P(AtASite, AForkedChildKeepsNoSocketDeviceOrSharedMemory) {
  EXPECT_EQ(run("forks_with_a_connection"), 0);
}

// The limit on the stack takes effect at the next exec.
CHILD_ROLE(runs_under_large_stacks) {
  set_limit(RLIMIT_STACK, 1UL << 30);
  set_limit(RLIMIT_AS, 1UL << 30);
  EXPECT_EQ(Child("only_exercises", argument).wait(), 0);
}

CHILD_ROLE(only_exercises) {
  const Host host(argument);
  exercise(Pair(host));
}

TEST_P(AtASite, AStackLimitAsLargeAsTheAddressSpaceIsNoObstacle) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs terabytes of address space";
  EXPECT_EQ(run("runs_under_large_stacks"), 0);
}

struct Limit {
  int resource;
  rlim_t value;
};

// The rest of getrlimit(2) concerns nothing that the library does. Descriptors are in descriptor_test.cpp.
const std::map<std::string, Limit> kLimits{
    {"RLIMIT_FSIZE", {RLIMIT_FSIZE, 0}},       {"RLIMIT_NPROC", {RLIMIT_NPROC, 0}},
    {"RLIMIT_MEMLOCK", {RLIMIT_MEMLOCK, 0}},   {"RLIMIT_SIGPENDING", {RLIMIT_SIGPENDING, 0}},
    {"RLIMIT_MSGQUEUE", {RLIMIT_MSGQUEUE, 0}}, {"RLIMIT_AS", {RLIMIT_AS, 1 << 20}},
    {"RLIMIT_DATA", {RLIMIT_DATA, 1 << 20}}};

CHILD_ROLE(runs_under_a_limit) {
  const std::string name = std::getenv("LIMIT");
  Host(argument).ia.free();
  become_ordinary_user();
  // A pipe, since a file could not take the log.
  std::array<int, 2> log{};
  check_system_call(pipe2(log.data(), O_NONBLOCK) == 0 && dup2(log[1], STDERR_FILENO) >= 0, "pipe");
  const Limit limit = kLimits.at(name);
  std::string failure;
  failure.reserve(4096);
  set_limit(limit.resource, limit.value);
  try {
    const Host host(argument);
    exercise(Pair(host));
  } catch (const std::exception& error) {
    failure = error.what();
  }
  set_limit(limit.resource, RLIM_INFINITY);
  // The test's own buffers may be what the limit refuses.
  if (failure.empty() || failure.find("mmap") != std::string::npos) return;
  std::string text(1 << 16, '\0');
  text.resize(std::max<ssize_t>(read(log[0], text.data(), text.size()), 0));
  EXPECT_MENTIONS(text, name + " is " + std::to_string(limit.value)) << failure;
}

TEST_P(AtASite, UnderEachLimitItWorksOrNamesTheLimit) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer does not run under these limits";
  for (const auto& [name, limit] : kLimits)
    EXPECT_EQ(run("runs_under_a_limit", {"LIMIT=" + name, "DAPL_DBG_TYPE=1"}), 0) << name;
}

// Both ends of these are in one process, so nothing but the change can stand between them.
void expect_connections_to_outlast(const std::string& adapter, const std::function<void()>& change) {
  const Host host(adapter);
  const SideOptions large{.buffer_size = kLargeTransfer};
  const Pair earlier(host, large);
  exercise(earlier);
  change();
  exercise(earlier);
  exercise(Pair(host, large));
}

CHILD_ROLE(changes_its_user) {
  expect_connections_to_outlast(argument, [] {
    set_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    become_ordinary_user();
    prctl(PR_SET_DUMPABLE, 0);
  });
}

TEST_P(AtASite, ConnectionsOutlastAChangeOfUser) {
  // These devices post through write(), which the kernel refuses to a process that has changed its user.
  const Adapter ia(adapter_name());
  SKIP_UNLESS(!ia.is_soft_roce() && !ia.is_soft_iwarp());
  EXPECT_EQ(run("changes_its_user", {"LSAN_OPTIONS=detect_leaks=0"}), 0);
}

void pin_to_one_processor() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  check_system_call(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
}

CHILD_ROLE(is_pinned_with_a_real_time_policy) {
  pin_to_one_processor();
  // Ends this process, should it starve its event thread, before it does the same to the machine.
  set_limit(RLIMIT_CPU, 20);
  const sched_param lowest{.sched_priority = 1};
  const bool real_time = sched_setscheduler(0, SCHED_FIFO, &lowest) == 0;
  parent.tell(real_time);
  const Host host(argument);
  const Listener listener(host.ia);
  const Side side(host);
  side.ep.connect(listener.contact);
  while (!listener.evd.dequeue()) continue;
}

TEST_P(AtASite, APollingThreadDoesNotStarveTheEventThread) {
  Child child("is_pinned_with_a_real_time_policy", adapter_name());
  const bool real_time = child.hear<bool>();
  EXPECT_EQ(child.wait(), 0);
  if (!real_time) GTEST_SKIP() << "this user may have no real-time policy";
}

// The suspension outlasts the connect's timeout. A second connect, whose short timeout ends just after the
// suspension, shows when the event thread has gone through its timers.
CHILD_ROLE(is_suspended_while_it_connects) {
  const Host host(argument);
  const Side side(host);
  const Side hasty(host);
  const Listener deaf(host.ia);
  const Capture log(STDERR_FILENO);
  const auto contact = parent.hear<Contact>();
  DAT_CR_HANDLE unanswered = nullptr;
  {
    const StoppedClock stopped;
    side.ep.connect(contact, {}, event_timeout());
    hasty.ep.connect(deaf.contact, {}, kQuietTime);
    unanswered = deaf.evd.expect_request();
    parent.hear<bool>();
    OtherThreads others;
    if (!eventually([&] { return others.all_asleep(); })) fail("the event thread does not sleep");
    skip_time(2 * std::chrono::microseconds(event_timeout()));
  }
  hasty.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  MUST(dat_cr_reject(unanswered, 0, nullptr));  // On iWARP the process could not end before that.
  parent.tell(side.ep.state());
  parent.tell(side.connection.next().event_number);
  parent.hear<bool>();
}

TEST_P(AtASite, ASuspendedConnectDoesNotTimeOut) {
  const Host host(adapter_name());
  const Side side(host);
  const Listener listener(host.ia);
  Child peer("is_suspended_while_it_connects", adapter_name());
  peer.tell(listener.contact);
  const DAT_CR_HANDLE request = listener.evd.expect_request();
  peer.stop();
  peer.resume();
  peer.tell(true);
  ASSERT_EQ(peer.hear<DAT_EP_STATE>(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
  side.ep.accept(request);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  EXPECT_EQ(peer.hear<DAT_EVENT_NUMBER>(), DAT_CONNECTION_EVENT_ESTABLISHED);
}

}  // namespace
}  // namespace support
