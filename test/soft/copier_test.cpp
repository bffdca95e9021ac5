// Taking memory back from a peer that copies across processes, wherever that peer is stopped.
#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "test/support/child.h"
#include "test/support/pair.h"

namespace soft_test {
namespace {

using namespace support;

constexpr size_t kWriteSize = 4 << 20;

// Writes until that fails, and tells the status.
CHILD_ROLE(writer) {
  const Host host("ofa-v2-soft");
  const Side side(host, {.buffer_size = kWriteSize});
  side.buffer.fill(1);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  std::array<DAT_UINT64, DCNT_IA_PATH_TCP + 1> counters{};
  MUST(dat_ib_query_counters(host.ia.get(), DCNT_IA_PATH_CROSS_COPY, counters.data(), 0));
  parent.tell(counters[DCNT_IA_PATH_CROSS_COPY] == 1);

  const auto target = parent.hear<DAT_RMR_TRIPLET>();
  DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
  while (status == DAT_DTO_SUCCESS) {
    side.ep.write(side.buffer.local(), target, 0);
    status = side.requests.next().event_data.dto_completion_event_data.status;
  }
  parent.tell(status);
  parent.hear<bool>();
}

// A child that writes into our buffer over and over.
struct Bombardment {
  Bombardment() {
    const Listener listener(host.ia);
    writer.tell(listener.contact);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    copies_directly = writer.hear<bool>();
  }

  void begin() const {
    writer.tell(side.buffer.remote());
    if (!eventually([&] { return side.buffer.byte(kWriteSize - 1) != 0; })) fail("no write arrives");
  }

  // Leaves the writer's main thread on the threshold of process_vm_writev, past all its own checks.
  bool trap_at_system_call() const {
    const pid_t pid = writer.pid();
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0) return false;
    ptrace(PTRACE_INTERRUPT, pid, 0, 0);
    for (;;) {
      check_system_call(waitpid(pid, nullptr, 0) == pid, "waitpid");
      __ptrace_syscall_info call{};
      check_system_call(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) > 0, "ptrace");
      if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_process_vm_writev) return true;
      ptrace(PTRACE_SYSCALL, pid, 0, 0);
    }
  }
  void release_trap() const {
    host.ia.show_order_to_sanitizer();
    ptrace(PTRACE_DETACH, writer.pid(), 0, 0);
  }

  void expect_no_more(DAT_DTO_COMPLETION_STATUS status) const {
    EXPECT_EQ(writer.hear<DAT_DTO_COMPLETION_STATUS>(), status);
    EXPECT_TRUE(side.buffer.is_zero());
  }

  Child writer{"writer", "", {"DAPL_DBG_TYPE=0"}};
  const Host host{"ofa-v2-soft"};
  Side side{host, {.buffer_size = kWriteSize}};
  bool copies_directly = false;
};

#define BEGIN_OR_SKIP(bombardment)                                                              \
  if (!(bombardment).copies_directly) GTEST_SKIP() << "this system refuses cross-process copy"; \
  (bombardment).begin()

// Well below the time after which the library gives up on a copier that seems to be running.
constexpr uint64_t kNoHang = 8'000'000;

TEST(Copier, FreeingStopsOneThatIsAboutToEnterTheKernel) {
  Bombardment test;
  BEGIN_OR_SKIP(test);
  if (!test.trap_at_system_call()) GTEST_SKIP() << "this system refuses ptrace";
  const Clock::time_point start = Clock::now();
  test.side.buffer.free();
  EXPECT_LT(microseconds_since(start), kNoHang);
  test.side.buffer.clear();
  test.release_trap();
  test.expect_no_more(DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST(Copier, DisconnectingStopsOneThatIsAboutToEnterTheKernel) {
  Bombardment test;
  BEGIN_OR_SKIP(test);
  if (!test.trap_at_system_call()) GTEST_SKIP() << "this system refuses ptrace";
  test.side.ep.disconnect();
  test.side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  test.side.buffer.clear();
  test.release_trap();
  test.expect_no_more(DAT_DTO_ERR_FLUSHED);
}

TEST(Copier, FreeingAnotherRegionCostsItNothing) {
  Bombardment test;
  BEGIN_OR_SKIP(test);
  if (!test.trap_at_system_call()) GTEST_SKIP() << "this system refuses ptrace";
  Buffer(test.host.zone, 64).free();
  test.side.buffer.clear();
  test.release_trap();
  EXPECT_TRUE(eventually([&] { return test.side.buffer.byte(kWriteSize - 1) != 0; }));
  EXPECT_EQ(test.side.ep.state(), DAT_EP_STATE_CONNECTED);
}

TEST(Copier, FreeingIsFinalWhetherItRunsOrIsStopped) {
  for (int round = 0; round < scaled(6, 200); ++round) {
    Bombardment test;
    BEGIN_OR_SKIP(test);
    pause_for(round * 37 % 500);
    if (round % 2 == 0) test.writer.stop();
    const Clock::time_point start = Clock::now();
    test.side.buffer.free();
    EXPECT_LT(microseconds_since(start), kNoHang);
    test.side.buffer.clear();
    test.writer.resume();
    test.expect_no_more(DAT_DTO_ERR_REMOTE_ACCESS);
  }
}

TEST(Copier, FreeingDoesNotWaitForOneThatDiedInMidCopy) {
  Bombardment test;
  BEGIN_OR_SKIP(test);
  if (!test.trap_at_system_call()) GTEST_SKIP() << "this system refuses ptrace";
  test.writer.kill();
  const Clock::time_point start = Clock::now();
  test.side.buffer.free();
  test.side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_LT(microseconds_since(start), kNoHang);
}

}  // namespace
}  // namespace soft_test
