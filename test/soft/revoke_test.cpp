// Taking memory back from a peer, wherever that peer or another thread is stopped.
#include <gtest/gtest.h>

#include "test/support/held_call.h"
#include "test/support/remote_peer.h"

namespace soft_test {
namespace {

using namespace support;

constexpr size_t kTransferSize = 100'000;

// Writes until that fails, and tells the status.
CHILD_ROLE(endless_writer) {
  const Host host("ofa-v2-soft");
  const Side side(host, {.buffer_size = kTransferSize});
  side.buffer.fill(1);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto target = parent.hear<DAT_RMR_TRIPLET>();
  DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
  while (status == DAT_DTO_SUCCESS) {
    side.ep.write(side.buffer.local(), target, 0);
    status = side.requests.next().event_data.dto_completion_event_data.status;
  }
  parent.tell(status);
  parent.hear<bool>();
}

struct Target {
  Target() {
    const Listener listener(host.ia);
    initiator.tell(listener.contact);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  Child initiator{"endless_writer", "", {"DAPL_DBG_TYPE=0"}};
  const Host host{"ofa-v2-soft"};
  Side side{host, {.buffer_size = kTransferSize}};
};

// A thread that holds the lane of a queue pair may be in the middle of copying under the old key.
TEST(Unbinding, CompletesOnlyOnceEveryLaneThatUsedAKeyHasMovedOn) {
  const Host host("ofa-v2-soft");
  const Pair writing(host);
  const Pair binding(host);
  Handle window(dat_rmr_free);
  MUST(dat_rmr_create(host.zone, window.out()));
  const Buffer& memory = writing.passive.buffer;
  DAT_RMR_TRIPLET target = memory.remote();
  const auto bind = [&](size_t length) {
    DAT_LMR_TRIPLET range = memory.local(0, length);
    return dat_rmr_bind(window, static_cast<const Region&>(memory), &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
                        DAT_VA_TYPE_VA, binding.passive.ep, cookie(1), DAT_COMPLETION_DEFAULT_FLAG,
                        &target.rmr_context);
  };
  MUST(bind(memory.size()));
  binding.passive.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
  writing.active.ep.write(writing.active.buffer.local(), target, 1);
  writing.active.requests.expect_completion(1);
  transfer(writing.active, writing.passive);
  writing.passive.ep.receive(memory.local(), 2);
  writing.active.ep.send(writing.active.buffer.local(0, 8), 2);
  writing.active.requests.expect_completion(2);

  HeldCall held(
      [&](void* event) { return dat_evd_dequeue(writing.passive.receives, static_cast<DAT_EVENT*>(event)); });
  const BackgroundCall unbind([&] { return bind(0); });
  binding.passive.requests.expect_quiet();
  MUST(held.release());
  MUST(unbind.result());
  binding.passive.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
}

TEST(Freeing, IsFinalWhetherTheWriterRunsOrIsStopped) {
  for (int round = 0; round < scaled(6, 200); ++round) {
    Target target;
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
