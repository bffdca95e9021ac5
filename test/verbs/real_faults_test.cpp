// Faults that really happen to the lab's device.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "test/support/child.h"
#include "test/support/names.h"
#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(RealFaults, VerbsTest);

std::string port_status(const Adapter& ia) {
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
  MUST(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
  return ia.attribute("DAT_IB_PORT_STATUS");
}

CHILD_ROLE(opens_with_little_locked_memory) {
  const rlimit small{64 << 10, 64 << 10};
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const std::array<__user_cap_data_struct, 2> no_capabilities{};
  check_system_call(
      setrlimit(RLIMIT_MEMLOCK, &small) == 0 && syscall(SYS_capset, &header, no_capabilities.data()) == 0,
      "dropping privileges");
  EXPECT_MENTIONS(expect_no_open("lab-ucm", DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
                  "RLIMIT_MEMLOCK is 65536");
}

class UdCmFaults : public VerbsTest {};
INSTANTIATE_TEST_SUITE_P(On, UdCmFaults, testing::Values("lab-ucm"), adapter_label);

TEST_P(UdCmFaults, AnOpenThatLacksLockedMemoryNamesTheLimit) {
  EXPECT_EQ(Child("opens_with_little_locked_memory", "").wait(), 0);
}

TEST_P(RealFaults, ALinkFlapIsReportedAndSparesAnIdleConnection) {
  const Host host(adapter_name());
  const Pair pair(host);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  {
    const PulledCable pulled;
    expect_async(host.ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, host.ia);
    EXPECT_MENTIONS(expect_no_open(adapter_name(), DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                    "cable");
    EXPECT_EQ(port_status(host.ia), "DOWN");
  }
  EXPECT_EQ(port_status(host.ia), "ACTIVE");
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
