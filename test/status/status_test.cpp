// What a process tells `datinfo --pid`. The tool's own options and output are in test/datinfo.
#include <fmt/format.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <thread>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"
#include "test/support/scoped_variable.h"
#include "tools/datinfo/process/summary.h"

namespace support {
namespace {

using datinfo::AdapterReport;
using datinfo::EndpointReport;
using datinfo::Severity;

datinfo::Answer answer_of(pid_t pid) {
  const std::optional<datinfo::Process> process = datinfo::find_process(pid);
  if (!process) fail("the process does not exist");
  return datinfo::ask_processes({&*process, 1}, std::chrono::microseconds(event_timeout())).at(0);
}

std::string refusal_of(pid_t process) {
  const datinfo::Silence silence = answer_of(process).silence;
  return silence == datinfo::Silence::None ? "an answer" : explain(silence);
}

// Of this process, compared with the looks before, as under --watch.
datinfo::ProcessReport own_report() {
  static datinfo::Assessor assessor;
  const datinfo::Answer answer = answer_of(getpid());
  if (answer.silence != datinfo::Silence::None) fail(explain(answer.silence));
  return assessor.assess(answer);
}

std::vector<AdapterReport> ask() { return own_report().adapters; }

EndpointReport record_of(const Side& side) {
  for (const AdapterReport& report : ask()) {
    for (const EndpointReport& record : report.endpoint_reports) {
      if (record.handle == reinterpret_cast<uintptr_t>(side.ep.get())) return record;
    }
  }
  fail("the endpoint is not in the report");
}

// After looks that are far enough apart for anything to count as stuck.
EndpointReport settled_record_of(const Side& side) {
  record_of(side);
  pause_for(static_cast<DAT_TIMEOUT>(1.25e6 * datinfo::kStuckAfter));
  return record_of(side);
}

EndpointReport expect_wait(const Side& side, Severity severity, const std::string& words) {
  EndpointReport record;
  eventually([&] { return (record = record_of(side)).waits_for.find(words) != std::string::npos; });
  EXPECT_MENTIONS(record.waits_for, words);
  EXPECT_EQ(record.severity, severity);
  return record;
}

// Only a program that polls for a request shows that a verbs device has not finished it.
EndpointReport expect_no_receive(const Side& sender) {
  EndpointReport record;
  eventually([&] {
    EXPECT_FALSE(sender.requests.dequeue());
    return (record = record_of(sender)).severity == Severity::Stuck &&
           record.waits_for.find("no receive") != std::string::npos;
  });
  EXPECT_MENTIONS(record.waits_for, "the peer has posted no receive");
  return record;
}

bool is_software(const Adapter& ia) { return ia.attribute("DAT_IB_PROVIDER_NAME") == "SOFT"; }

ADAPTER_SUITE(Status, PairTest);

TEST_P(Status, CountsWhatWasPostedAndWhatIsLeft) {
  transfer(active, passive, 100);
  transfer(active, passive, 28);
  active.ep.write(active.buffer.local(0, 1000), passive.buffer.remote(), 1);
  active.requests.expect_completion(1);
  active.ep.read(active.buffer.local(0, 300), passive.buffer.remote(), 2);
  active.requests.expect_completion(2);
  for (uint64_t i = 0; i < 3; ++i) passive.ep.receive(passive.buffer.local(), i);

  const EndpointReport sender = settled_record_of(active);
  EXPECT_EQ(sender.state.view(), "Connected");
  EXPECT_EQ(sender.severity, Severity::None);
  EXPECT_EQ(sender.qualifier, active.ep.query().remote_port_qual);
  EXPECT_EQ(sender.totals.sends.operations, 2U);
  EXPECT_EQ(sender.totals.sends.bytes, 128U);
  EXPECT_EQ(sender.totals.writes.bytes, 1000U);
  EXPECT_EQ(sender.totals.reads.bytes, 300U);
  EXPECT_EQ(sender.outstanding.operations, 0U);
  const EndpointReport receiver = record_of(passive);
  EXPECT_EQ(receiver.severity, Severity::None);
  EXPECT_EQ(receiver.totals.receives.bytes, 128U);
  EXPECT_EQ(receiver.receives_posted, 3U);

  active.ep.free();
  const AdapterReport report = ask().at(0);
  EXPECT_EQ(report.name.view(), adapter_name());
  EXPECT_EQ(report.endpoint_reports.size(), 1U);
  EXPECT_EQ(report.connections_made, 2U);
  EXPECT_EQ(report.totals.writes.bytes, 1000U);
}

TEST_P(Status, NamesThePathAndWhyThereIsNoBetter) {
  const EndpointReport record = record_of(active);
  const bool tcp = adapter_name().ends_with("-tcp");
  EXPECT_MENTIONS(std::string(record.path.view()), !is_software(ia) ? "verbs"
                                                   : tcp            ? "TCP"
                                                                    : "shared memory");
  if (tcp) {
    EXPECT_EQ(record.no_better_path.view(), "the entry in dat.conf says tcp");
  }
}

TEST_P(Status, ASendThatFindsNoReceiveComesFirst) {
  const Pair healthy(host);
  active.ep.send(active.buffer.local(0, 64), 1);
  const EndpointReport record = expect_no_receive(active);
  EXPECT_EQ(record.outstanding.operations, 1U);
  EXPECT_EQ(record.outstanding.bytes, 64U);
  EXPECT_EQ(record.oldest_request.view(), "send");
  EXPECT_GE(record.waited_seconds, datinfo::kStuckAfter);
  EXPECT_GT(expect_no_receive(active).waited_seconds, record.waited_seconds);
  EXPECT_FALSE(active.requests.dequeue());
  EXPECT_EQ(ask().at(0).endpoint_reports.at(0).severity, Severity::Stuck);
  if (is_software(ia)) expect_wait(passive, Severity::Stuck, "waits for this side to post a receive");

  passive.ep.receive(passive.buffer.local(), 2);
  passive.receives.expect_completion(2);
  active.requests.expect_completion(1);
  EXPECT_EQ(settled_record_of(active).severity, Severity::None);
  EXPECT_EQ(record_of(passive).severity, Severity::None);
}

TEST_P(Status, AnEvdThatNobodyReadsIsNamed) {
  active.ep.write(active.buffer.local(0, 8), passive.buffer.remote(), 1);
  const EndpointReport record = expect_wait(active, Severity::Unread, "nobody is reading");
  EXPECT_EQ(record.completions_unread + record.outstanding.operations, 1U);
  // Looking polls no queue, so the completion stays with the device.
  EXPECT_TRUE(is_software(ia) || record.completions_unread == 0);
  active.requests.expect_completion(1);
  EXPECT_EQ(record_of(active).severity, Severity::None);
}

TEST_P(Status, TellsBlockingFromPollingFromNoCallAndFromMoving) {
  const auto words = [] { return wait_words(own_report()); };
  passive.ep.receive(passive.buffer.local(), 1);
  words();
  EXPECT_MENTIONS(words(), "makes no call; receives posted for ");
  EXPECT_FALSE(passive.receives.dequeue());
  EXPECT_MENTIONS(words(), fmt::format("polls transfer EVD {}", passive.receives.get()));
  {
    const EvdWaiter for_connections(passive.connection);
    EXPECT_MENTIONS(words(), "makes no call for transfers");
  }
  {
    const EvdWaiter blocked(active.receives);
    EXPECT_MENTIONS(words(), fmt::format("blocks on transfer EVD {}", active.receives.get()));
    EXPECT_EQ(own_report().activity, datinfo::Activity::Waiting);
  }
  transfer(passive, active);
  EXPECT_EQ(own_report().activity, datinfo::Activity::Moving);
}

TEST_P(Status, SuppressedRequestsOfAnIdleConnectionAreNoTrouble) {
  for (uint64_t i = 0; i < 3; ++i)
    active.ep.write(active.buffer.local(0, 8), passive.buffer.remote(1024), i, DAT_COMPLETION_SUPPRESS_FLAG);
  transfer(passive, active);
  EXPECT_EQ(settled_record_of(active).severity, Severity::None);
  const EvdWaiter blocked(active.requests);
  active.ep.write(active.buffer.local(0, 8), passive.buffer.remote(1024), 3, DAT_COMPLETION_SUPPRESS_FLAG);
  EXPECT_TRUE(eventually([&] { return settled_record_of(active).severity == Severity::None; }));
}

TEST_P(Status, AConnectThatWaitsAndOneThatFailedSayWhy) {
  const Listener listener(ia);
  const Side caller(host);
  caller.ep.connect(listener.contact);
  const DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_EQ(expect_wait(caller, Severity::Stuck, "waiting for").state.view(), "Connecting");
  EXPECT_EQ(ask().at(0).requests_unanswered, 1U);
  MUST(dat_cr_reject(request, 0, nullptr));
  expect_wait(caller, Severity::Failed, "the peer rejected");
}

TEST_P(Status, AStoppedPeerIsNamed) {
  // A device serves a process that is stopped.
  SKIP_UNLESS(is_software(ia));
  const RemotePeer peer(adapter_name());
  const Side side(host);
  peer.connect_from(side);
  peer.stop();
  side.ep.write(side.buffer.local(), peer.remote(), 1);
  expect_wait(side, Severity::Stuck, "the peer is stopped");
  EXPECT_MENTIONS(refusal_of(peer.pid()), "is stopped");
  peer.resume();
  side.requests.expect_completion(1);
  EXPECT_EQ(refusal_of(peer.pid()), "an answer");
}

TEST_P(Status, AnswersWhileThreadsSpinBlockAndFreeEndpoints) {
  const EvdWaiter blocked(passive.receives);
  std::atomic<bool> done = false;
  const Worker spinner([&] {
    while (!done) EXPECT_FALSE(active.receives.dequeue());
  });
  const Worker churner([&] {
    while (!done) {
      const Endpoint in_spinners_lane(zone, active.receives, active.requests, nullptr);
      const Side alone(host);
    }
  });
  for (int i = 0; i < 20; ++i) EXPECT_EQ(record_of(active).state.view(), "Connected");
  done = true;
}

TEST_P(Status, AnAdapterCanCloseUnderAQuestion) {
  std::atomic<bool> done = false;
  const Worker asker([&] {
    while (!done) EXPECT_FALSE(ask().empty());
  });
  for (int i = 0; i < 10; ++i) {
    Host other(adapter_name());
    const Pair pair(other);
    other.ia.free();
  }
  done = true;
}

TEST_P(Status, HealthyEndpointsShareALine) {
  constexpr size_t kIdle = 100;
  std::deque<Endpoint> idle;
  for (size_t i = 0; i < kIdle; ++i) idle.emplace_back(zone, active.receives, active.requests, nullptr);
  active.ep.send(active.buffer.local(0, 64), 1);
  expect_no_receive(active);

  EXPECT_FALSE(active.requests.dequeue());
  const AdapterReport report = ask().at(0);
  const std::vector<std::string> lines = summarise(report, false);
  EXPECT_LE(lines.size(), 12U);
  EXPECT_MENTIONS(lines.at(1), "  ! endpoint");
  EXPECT_EQ(std::ranges::count(lines, "    100 endpoints, Unconnected: no traffic"), 1);
  EXPECT_GT(summarise(report, true).size(), kIdle);
}

TEST_P(Status, HoldsNoKeyAndNoPayload) {
  active.buffer.fill(7);
  active.ep.send(active.buffer.local(0, 64), 1);
  active.ep.write(active.buffer.local(0, 64), passive.buffer.remote(), 2);
  const dapl::status::EndpointRecord record = record_of(active);
  const auto holds = [&](const void* bytes, size_t size) {
    return memmem(&record, sizeof record, bytes, size) != nullptr;
  };
  EXPECT_EQ(record.outstanding.operations, 2U);
  EXPECT_FALSE(holds(active.buffer.data(), 8));
  const DAT_RMR_TRIPLET target = passive.buffer.remote();
  EXPECT_FALSE(holds(&target.virtual_address, sizeof target.virtual_address));
  // A device's keys can be small numbers, such as the counts are.
  EXPECT_FALSE(is_software(ia) && holds(&target.rmr_context, sizeof target.rmr_context));
}

TEST_P(Status, ACallerThatNeverReadsKeepsOthersOutOnlyBriefly) {
  // More records than a socket holds.
  std::deque<Endpoint> idle;
  const int count = is_software(ia) ? 1000 : 0;
  for (int i = 0; i < count; ++i) idle.emplace_back(zone, active.receives, active.requests, nullptr);
  const std::string table = read_file("/proc/net/unix");
  const size_t at = table.find("@dapl-status/" + std::to_string(getpid()) + '/') + 1;
  sockaddr_un name{.sun_family = AF_UNIX};
  const size_t length = table.copy(&name.sun_path[1], table.find('\n', at) - at, at);
  const int caller = socket(AF_UNIX, SOCK_STREAM, 0);
  check_system_call(::connect(caller, reinterpret_cast<sockaddr*>(&name),
                              offsetof(sockaddr_un, sun_path) + 1 + length) == 0,
                    "connect");
  EXPECT_EQ(ask().at(0).endpoint_reports.size(), idle.size() + 2);
  close(caller);
}

CHILD_ROLE(asks_as_another_user) {
  constexpr uid_t kNobody = 65534;
  const bool changed = setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0;
  parent.tell(changed);
  if (changed) {
    EXPECT_MENTIONS(refusal_of(std::stoi(argument)), "only its own user and root");
  }
}

TEST_P(Status, AnotherUserGetsNoAnswer) {
  Child stranger("asks_as_another_user", std::to_string(getpid()), {"LSAN_OPTIONS=detect_leaks=0"});
  const bool changed = stranger.hear<bool>();
  EXPECT_EQ(stranger.wait(), 0);
  if (!changed) GTEST_SKIP() << "only root can become another user";
}

ADAPTER_SUITE(StatusSettings, AdapterTest);

TEST_P(StatusSettings, OneTurnsItOff) {
  const ScopedVariable off("DAPL_STATUS", "0");
  const Host host(adapter_name());
  EXPECT_MENTIONS(refusal_of(getpid()), "DAPL_STATUS=0");
}

TEST_P(StatusSettings, AnotherLogsTheTotalsAtTheClose) {
  const ScopedVariable on("DAPL_STATUS_AT_CLOSE", "1");
  const Capture log(STDERR_FILENO);
  {
    const Host host(adapter_name());
    const Pair pair(host);
    transfer(pair.active, pair.passive, 2048);
    EXPECT_EQ(log.text(), "");
  }
  EXPECT_MENTIONS(log.text(),
                  "connections made 2, failed 0; sends 1 (2048 bytes), writes 0 (0 bytes), reads 0 (0 "
                  "bytes), receives 1 (2048 bytes)");
}

}  // namespace
}  // namespace support
