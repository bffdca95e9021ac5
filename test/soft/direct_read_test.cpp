// RDMA reads by cross-process copy, and taking memory back from a peer wherever that peer is stopped.
#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "test/support/remote_peer.h"

namespace soft_test {
namespace {

using namespace support;

constexpr size_t kTransferSize = 100'000;

bool copies_across_processes(const Host& host) {
  std::array<DAT_UINT64, DCNT_IA_PATH_TCP + 1> counters{};
  MUST(dat_ib_query_counters(host.ia.get(), DCNT_IA_PATH_CROSS_COPY, counters.data(), 0));
  return counters[DCNT_IA_PATH_CROSS_COPY] == 1;
}

#define SKIP_UNLESS_COPYING(copies) \
  if (!(copies)) GTEST_SKIP() << "this system refuses cross-process copy"

// Reads once, or writes until that fails. Tells the status, and whether the end of its buffer has changed.
CHILD_ROLE(initiator) {
  const Host host("ofa-v2-soft");
  const Side side(host, {.buffer_size = kTransferSize});
  side.buffer.fill(1);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  parent.tell(copies_across_processes(host));

  const auto target = parent.hear<DAT_RMR_TRIPLET>();
  const uint64_t tail = side.buffer.word(kTransferSize - 8);
  DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
  do {
    argument == "read" ? side.ep.read(side.buffer.local(), target, 0)
                       : side.ep.write(side.buffer.local(), target, 0);
    status = side.requests.next().event_data.dto_completion_event_data.status;
  } while (status == DAT_DTO_SUCCESS && argument != "read");
  parent.tell(status);
  parent.tell(side.buffer.word(kTransferSize - 8) != tail);
  parent.hear<bool>();
}

struct Target {
  explicit Target(const char* operation) : initiator("initiator", operation, {"DAPL_DBG_TYPE=0"}) {
    const Listener listener(host.ia);
    initiator.tell(listener.contact);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    copies = initiator.hear<bool>();
  }

  // Starts the read, and stops the initiator on the threshold of the call that copies the data, past its
  // checks.
  bool trap_before_copy() const {
    const pid_t pid = initiator.pid();
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0) return false;
    ptrace(PTRACE_INTERRUPT, pid, 0, 0);
    check_system_call(waitpid(pid, nullptr, 0) == pid, "waitpid");
    side.buffer.fill(2);
    initiator.tell(side.buffer.remote());
    for (;;) {
      ptrace(PTRACE_SYSCALL, pid, 0, 0);
      check_system_call(waitpid(pid, nullptr, 0) == pid, "waitpid");
      __ptrace_syscall_info call{};
      check_system_call(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) > 0, "ptrace");
      const bool entering = call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_process_vm_readv;
      if (entering && call.entry.args[2] > 1) return true;
    }
  }

  void expect_read_to_end(DAT_DTO_COMPLETION_STATUS status) const {
    ptrace(PTRACE_DETACH, initiator.pid(), 0, 0);
    EXPECT_EQ(initiator.hear<DAT_DTO_COMPLETION_STATUS>(), status);
    EXPECT_EQ(initiator.hear<bool>(), status == DAT_DTO_SUCCESS)
        << "the last bytes show whether it succeeded";
  }

  Child initiator;
  const Host host{"ofa-v2-soft"};
  Side side{host, {.buffer_size = kTransferSize}};
  bool copies = false;
};

#define TRAP_OR_SKIP(target)            \
  SKIP_UNLESS_COPYING((target).copies); \
  if (!(target).trap_before_copy()) GTEST_SKIP() << "this system refuses ptrace"

TEST(DirectReads, NeedNothingOfTheTarget) {
  const RemotePeer peer("ofa-v2-soft");
  const Host host("ofa-v2-soft");
  const Side side(host, {.buffer_size = RemotePeer::kBufferSize});
  peer.connect_from(side);
  SKIP_UNLESS_COPYING(copies_across_processes(host));
  peer.fill(3, 0, kRest);
  peer.stop();
  for (const size_t size :
       {size_t{1}, size_t{8}, size_t{9}, (size_t{256} << 10) + 9, RemotePeer::kBufferSize}) {
    side.buffer.clear();
    side.ep.read(side.buffer.local(0, size), peer.remote(0, size), size);
    side.requests.expect_completion(size);
    EXPECT_TRUE(side.buffer.holds(3, 0, size)) << size;
    EXPECT_TRUE(side.buffer.is_zero(size)) << size;
  }
}

TEST(DirectReads, FailIfTheRegionIsFreedUnderThem) {
  Target target("read");
  TRAP_OR_SKIP(target);
  target.side.buffer.free();
  target.expect_read_to_end(DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST(DirectReads, FailIfTheConnectionEndsUnderThem) {
  Target target("read");
  TRAP_OR_SKIP(target);
  target.side.ep.disconnect();
  target.side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  target.expect_read_to_end(DAT_DTO_ERR_FLUSHED);
}

TEST(DirectReads, SucceedIfAnotherRegionIsFreed) {
  const Target target("read");
  TRAP_OR_SKIP(target);
  Buffer(target.host.zone, 64).free();
  target.expect_read_to_end(DAT_DTO_SUCCESS);
}

TEST(Freeing, IsFinalWhetherTheWriterRunsOrIsStopped) {
  for (int round = 0; round < scaled(6, 200); ++round) {
    Target target("write");
    target.initiator.tell(target.side.buffer.remote());
    ASSERT_TRUE(eventually([&] { return target.side.buffer.byte(kTransferSize - 1) != 0; }));
    pause_for(round * 37 % 500);
    if (round % 2 == 0) target.initiator.stop();
    target.side.buffer.free();
    target.side.buffer.clear();
    target.initiator.resume();
    EXPECT_EQ(target.initiator.hear<DAT_DTO_COMPLETION_STATUS>(), DAT_DTO_ERR_REMOTE_ACCESS);
    EXPECT_TRUE(target.side.buffer.is_zero());
  }
}

}  // namespace
}  // namespace soft_test
