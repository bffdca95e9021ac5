// What a process tells `datinfo --pid`. The tool's own options and output are in test/datinfo.
#include <grp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <thread>

#include "dapl/status/summary.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"
#include "test/support/scoped_variable.h"
#include "tools/datinfo/running_process.h"

namespace support {
namespace {

using dapl::status::Concern;
using dapl::status::EndpointRecord;
using dapl::status::Report;

std::vector<Report> ask(pid_t process = getpid()) {
  return datinfo::ask_process(process, std::chrono::microseconds(event_timeout()));
}

std::string refusal_of(pid_t process) try {
  ask(process);
  return "an answer";
} catch (const datinfo::Unanswered& silence) {
  return silence.what();
}

EndpointRecord record_of(const Side& side) {
  for (const Report& report : ask()) {
    for (const EndpointRecord& record : report.endpoints) {
      if (record.handle == reinterpret_cast<uintptr_t>(side.ep.get())) return record;
    }
  }
  fail("the endpoint is not in the report");
}

// After looks that are far enough apart for anything to count as stuck.
EndpointRecord settled_record_of(const Side& side) {
  record_of(side);
  pause_for(static_cast<DAT_TIMEOUT>(1.25e6 * dapl::status::kStuckAfter));
  return record_of(side);
}

EndpointRecord expect_wait(const Side& side, Concern concern, const std::string& words) {
  EndpointRecord record;
  eventually([&] { return (record = record_of(side)).waits_for.view().find(words) != std::string::npos; });
  EXPECT_MENTIONS(std::string(record.waits_for.view()), words);
  EXPECT_EQ(record.concern, concern);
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

  const EndpointRecord sender = settled_record_of(active);
  EXPECT_EQ(sender.state.view(), "Connected");
  EXPECT_EQ(sender.concern, Concern::None);
  EXPECT_EQ(sender.qualifier, active.ep.query().remote_port_qual);
  EXPECT_EQ(sender.totals.sends.operations, 2U);
  EXPECT_EQ(sender.totals.sends.bytes, 128U);
  EXPECT_EQ(sender.totals.writes.bytes, 1000U);
  EXPECT_EQ(sender.totals.reads.bytes, 300U);
  EXPECT_EQ(sender.outstanding.operations, 0U);
  const EndpointRecord receiver = record_of(passive);
  EXPECT_EQ(receiver.concern, Concern::None);
  EXPECT_EQ(receiver.totals.receives.bytes, 128U);
  EXPECT_EQ(receiver.receives_posted, 3U);

  active.ep.free();
  const Report report = ask().at(0);
  EXPECT_EQ(report.adapter.name.view(), adapter_name());
  EXPECT_EQ(report.endpoints.size(), 1U);
  EXPECT_EQ(report.adapter.connections_made, 2U);
  EXPECT_EQ(report.adapter.totals.writes.bytes, 1000U);
}

TEST_P(Status, NamesThePathAndWhyThereIsNoBetter) {
  const EndpointRecord record = record_of(active);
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
  const EndpointRecord record = expect_wait(active, Concern::Stuck, "the peer has posted no receive");
  EXPECT_EQ(record.outstanding.operations, 1U);
  EXPECT_EQ(record.outstanding.bytes, 64U);
  EXPECT_EQ(record.oldest_request.view(), "send");
  EXPECT_GE(record.waited_seconds, dapl::status::kStuckAfter);
  EXPECT_GT(record_of(active).waited_seconds, record.waited_seconds);
  EXPECT_EQ(ask().at(0).endpoints.at(0).concern, Concern::Stuck);
  if (is_software(ia)) expect_wait(passive, Concern::Stuck, "waits for this side to post a receive");

  passive.ep.receive(passive.buffer.local(), 2);
  passive.receives.expect_completion(2);
  active.requests.expect_completion(1);
  EXPECT_EQ(settled_record_of(active).concern, Concern::None);
  EXPECT_EQ(record_of(passive).concern, Concern::None);
}

TEST_P(Status, AnEvdThatNobodyReadsIsNamed) {
  active.ep.write(active.buffer.local(0, 8), passive.buffer.remote(), 1);
  EXPECT_EQ(expect_wait(active, Concern::Unread, "nobody is reading").completions_unread, 1U);
  active.requests.expect_completion(1);
  EXPECT_EQ(record_of(active).concern, Concern::None);
}

TEST_P(Status, SuppressedRequestsOfAnIdleConnectionAreNoConcern) {
  for (uint64_t i = 0; i < 3; ++i)
    active.ep.write(active.buffer.local(0, 8), passive.buffer.remote(1024), i, DAT_COMPLETION_SUPPRESS_FLAG);
  transfer(passive, active);
  EXPECT_EQ(settled_record_of(active).concern, Concern::None);
}

TEST_P(Status, AConnectThatWaitsAndOneThatFailedSayWhy) {
  const Listener listener(ia);
  const Side caller(host);
  caller.ep.connect(listener.contact);
  const DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_EQ(expect_wait(caller, Concern::Stuck, "waiting for").state.view(), "Connecting");
  EXPECT_EQ(ask().at(0).adapter.requests_unanswered, 1U);
  MUST(dat_cr_reject(request, 0, nullptr));
  expect_wait(caller, Concern::Failed, "the peer rejected");
}

TEST_P(Status, AStoppedPeerIsNamed) {
  // A device serves a process that is stopped.
  SKIP_UNLESS(is_software(ia));
  const RemotePeer peer(adapter_name());
  const Side side(host);
  peer.connect_from(side);
  peer.stop();
  side.ep.write(side.buffer.local(), peer.remote(), 1);
  expect_wait(side, Concern::Stuck, "the peer is stopped");
  EXPECT_MENTIONS(refusal_of(peer.pid()), "is stopped");
  peer.resume();
  side.requests.expect_completion(1);
  EXPECT_EQ(ask(peer.pid()).at(0).endpoints.size(), 1U);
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
  expect_wait(active, Concern::Stuck, "no receive");

  const Report report = ask().at(0);
  const std::vector<std::string> lines = summarise(report, {});
  EXPECT_LE(lines.size(), 12U);
  EXPECT_MENTIONS(lines.at(1), "  ! endpoint");
  EXPECT_EQ(std::ranges::count(lines, "    100 healthy endpoints, Unconnected: no traffic"), 1);
  EXPECT_GT(summarise(report, {.every_endpoint = true}).size(), kIdle);
}

TEST_P(Status, HoldsNoKeyAndNoPayload) {
  active.buffer.fill(7);
  active.ep.send(active.buffer.local(0, 64), 1);
  active.ep.write(active.buffer.local(0, 64), passive.buffer.remote(), 2);
  const EndpointRecord record = record_of(active);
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
  EXPECT_EQ(ask().at(0).endpoints.size(), idle.size() + 2);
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

TEST_P(StatusSettings, AnotherLogsTheSummaryAtTheClose) {
  const ScopedVariable on("DAPL_STATUS_AT_CLOSE", "1");
  const Capture log(STDERR_FILENO);
  {
    const Host host(adapter_name());
    const Pair pair(host);
    transfer(pair.active, pair.passive, 2048);
    EXPECT_EQ(log.text(), "");
  }
  EXPECT_MENTIONS(log.text(), "2 connections made, 0 failed; 1 send (2.0 KiB), 1 receive (2.0 KiB)");
}

TEST_P(StatusSettings, AndAtAnExitWithTheAdapterOpen) {
  const Host host(adapter_name());
  const Side side(host);
  const Capture log(STDERR_FILENO);
  RemotePeer peer(adapter_name(), {"DAPL_STATUS_AT_CLOSE=1"});
  peer.connect_from(side);
  EXPECT_EQ(peer.exit_at_once(), 0);
  EXPECT_MENTIONS(log.text(), "1 healthy endpoint, Connected over");
}

}  // namespace
}  // namespace support
