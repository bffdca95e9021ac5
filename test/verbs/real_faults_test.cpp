// Faults that really happen to the lab's device.
#include "test/support/child.h"
#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(RealFaults, VerbsTest);

TEST_P(RealFaults, ALinkFlapIsReportedAndSparesAnIdleConnection) {
  const Host host(adapter_name());
  const Pair pair(host);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  {
    const PulledCable pulled;
    expect_async(host.ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, host.ia);
    std::string name = adapter_name();
    DAT_EVD_HANDLE async_evd = nullptr;
    Handle second([](DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); });
    EXPECT_REFUSED(dat_ia_open(name.data(), 8, &async_evd, second.out()), DAT_INVALID_ADDRESS,
                   DAT_INVALID_ADDRESS_UNREACHABLE);
  }
  pair.active.ep.send(pair.active.buffer.local(), 2);
  pair.passive.receives.expect_completion(1);
  EXPECT_FALSE(pair.active.connection.dequeue());
  const Pair later(host);
  transfer(later.active, later.passive);
}

// No true completion queue of ours can overrun, so the stand-in makes them smaller than they claim.
TEST_P(RealFaults, AnOverrunNamesItsEvdAndEveryReceiveStillCompletesOnce) {
  stand_in::pretend({.true_cq_size = 3});
  const Host host(adapter_name());
  const Pair pair(host);
  for (int i = 0; i < 16; ++i) pair.passive.ep.receive(pair.passive.buffer.local(), i);
  for (int i = 0; i < 4; ++i) {
    pair.active.ep.send(pair.active.buffer.local(0, 8), i);
    pair.active.requests.next();
  }
  expect_async(host.ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, pair.passive.receives);
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  for (int i = 0; i < 16; ++i)
    pair.passive.receives.expect_completion(i, i < 3 ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
  EXPECT_FALSE(pair.passive.receives.dequeue());
}

TEST_P(RealFaults, ARevokedKeyFailsItsRequestAndEndsBothSides) {
  const Host host(adapter_name());
  const Pair pair(host);
  Buffer revoked(host.zone, 4096);
  const DAT_RMR_TRIPLET target = revoked.remote();
  revoked.free();
  pair.active.buffer.fill(5);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);

  const Capture errors(STDERR_FILENO);
  pair.active.ep.write(pair.active.buffer.local(), target, 2);
  pair.active.ep.send(pair.active.buffer.local(), 3);
  expect_access_error(pair.active, 2);
  pair.active.requests.expect_completion(3, DAT_DTO_ERR_FLUSHED);
  pair.passive.connection.expect_closing();
  pair.passive.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  EXPECT_TRUE(revoked.is_zero());
  EXPECT_NE(errors.text().find("RDMA write"), std::string::npos) << errors.text();
}

CHILD_ROLE(write_until_removed) {
  Host host("lab-cma");
  const Listener listener(host.ia);
  const Pair pair(host);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  for (uint64_t i = 0;; ++i) {
    pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), i);
    const auto done = pair.active.requests.next().event_data.dto_completion_event_data;
    ASSERT_EQ(done.user_cookie.as_64, i);
    if (done.status != DAT_DTO_SUCCESS) break;
    if (i == 10) parent.tell(true);
  }
  pair.active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  pair.passive.connection.expect_closing();
  pair.passive.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  while (host.ia.async_evd().next().event_number != DAT_ASYNC_ERROR_IA_CATASTROPHIC) {
  }
  host.ia.free();
  EXPECT_TRUE(stand_in::live_objects().empty());
}

// Needs a guest of its own. The removal ends only when the child has, since librdmacm never closes its
// context.
TEST(DeviceRemoval, UnderTrafficBreaksConnectionsAndTheAdapterStillCloses) {
  Child child("write_until_removed", "");
  child.hear<bool>();
  shell("timeout 60 rdma link delete rxe0");
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace verbs_test
