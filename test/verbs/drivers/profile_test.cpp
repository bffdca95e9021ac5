// What the providers make of each driver of RoCE or InfiniBand hardware. The conformance suite runs under the
// profiles too.
#include <algorithm>
#include <cstdlib>

#include "test/support/adapter_test.h"
#include "test/support/scoped_variable.h"
#include "test/support/timing.h"
#include "test/verbs/drivers/profiles.h"

namespace drivers {
namespace {

using namespace support;

std::vector<std::string> profiles_on_soft_roce() {
  std::vector<std::string> names;
  for (const Profile& profile : kProfiles) {
    if (!profile.iwarp) names.emplace_back(profile.name);
  }
  return names;
}

class Drivers : public testing::TestWithParam<std::string> {
 protected:
  const ScopedVariable chosen{"DAT_TEST_PROFILE", GetParam().c_str()};
  const Profile& profile = *std::ranges::find(kProfiles, GetParam(), &Profile::name);
};
INSTANTIATE_TEST_SUITE_P(As, Drivers, testing::ValuesIn(profiles_on_soft_roce()), adapter_label);

TEST_P(Drivers, ADatagramEndpointTakesTheReportedDepth) {
  const Host host("lab-scm");
  DAT_EP_ATTR attributes = endpoint_attributes(host.ia, host.ia.limits().max_dto_per_ep);
  if (profile.datagrams) attributes.service_type = DAT_SERVICE_TYPE(DAT_IB_SERVICE_TYPE_UD);
  attributes.max_message_size = 256;
  attributes.max_request_dtos = attributes.max_recv_iov = 1;
  EXPECT_GE(Side(host, {.attributes = &attributes}).ep.query().ep_attr.max_recv_dtos,
            attributes.max_recv_dtos);
}

TEST_P(Drivers, OnlyWhatWorksIsAdvertised) {
  const ScopedVariable large("DAPL_MAX_INLINE", "256");
  const Adapter ia("lab-scm");
  EXPECT_EQ(ia.attribute("DAT_IB_MAX_INLINE"), std::to_string(std::min(profile.inline_size, 256U)));
  EXPECT_EQ(ia.limits().max_rmrs > 0, profile.windows >= Windows::Type1);
  EXPECT_EQ(ia.supports("DAT_IB_UD"), profile.datagrams);
  EXPECT_EQ(ia.supports("DAT_IB_FETCH_AND_ADD"), profile.atomics);
  EXPECT_EQ(ia.supports("DAT_IB_DATA_IN_ORDER"), profile.data_in_order);
  EXPECT_EQ(ia.provider().srq_supported == DAT_TRUE, profile.shared_queues);

  std::string name = "lab-ucm";
  DAT_EVD_HANDLE async_evd = nullptr;
  Handle second([](DAT_HANDLE handle) { return dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG); });
  EXPECT_EQ(DAT_GET_TYPE(dat_ia_open(name.data(), 8, &async_evd, second.out())),
            profile.datagrams ? DAT_SUCCESS : DAT_INVALID_ADDRESS);
}

TEST_P(Drivers, AThreadDomainIsUsedWhereThereIsOne) {
  const Host host("lab-scm");
  const int before = queue_pairs_in_thread_domains();
  const Pair pair(host);
  transfer(pair.active, pair.passive);
  EXPECT_EQ(queue_pairs_in_thread_domains() - before, profile.thread_domains ? 2 : 0);
}

// The EVDs' first completion queues hold 63 entries, whatever they say.
TEST_P(Drivers, ACompletionQueueHoldsAllThatIsPosted) {
  for (const int depth : {64, 120}) {
    const Host host("lab-scm");
    const Pair pair(host, {.depth = depth, .evd_length = 8});
    for (int i = 0; i < depth; ++i) pair.passive.ep.receive(pair.passive.buffer.local(), i);
    for (int i = 0; i < depth; ++i) {
      pair.active.ep.send(pair.active.buffer.local(0, 8), i);
      pair.active.requests.expect_completion(i);
    }
    for (int i = 0; i < depth; ++i) pair.passive.receives.expect_completion(i);
    EXPECT_FALSE(host.ia.async_evd().dequeue());
  }
}

TEST_P(Drivers, ASmallSendFromSeveralSegmentsArrivesWhole) {
  const Host host("lab-scm");
  const Pair pair(host);
  pair.active.buffer.fill(3);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  DAT_LMR_TRIPLET segments[] = {pair.active.buffer.local(0, 8), pair.active.buffer.local(8, 16)};
  MUST(dat_ep_post_send(pair.active.ep, 2, segments, cookie(2), DAT_COMPLETION_DEFAULT_FLAG));
  EXPECT_EQ(pair.passive.receives.expect_completion(1).transfered_length, 24U);
  EXPECT_TRUE(pair.passive.buffer.holds(3, 0, 24));
}

TEST_P(Drivers, AFailureIsNotBlamedOnASuppressedRequestBeforeIt) {
  const Host host("lab-scm");
  const Pair pair(host);
  pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), 1,
                       DAT_COMPLETION_SUPPRESS_FLAG);
  DAT_RMR_TRIPLET wrong = pair.passive.buffer.remote();
  wrong.rmr_context ^= 0x10;
  pair.active.ep.write(pair.active.buffer.local(), wrong, 2);
  expect_access_error(pair.active, 2);
}

TEST(Irdma, UdCmStillConnectsAfterItsQueuePairHasFailed) {
  const ScopedVariable settings[] = {{"DAT_TEST_PROFILE", "irdma-e810"}, {"DAPL_UCM_REP_TIME", "50"}};
  const Host shaken("lab-ucm");
  const Side side(shaken);
  Contact absent{shaken.ia.address(), 5000};
  absent.address.bytes.sin6_addr.s6_addr[7] = 66;
  side.ep.connect(absent);
  // A repeat of the request fails for want of a route, and stops the queue pair.
  ASSERT_EQ(std::system("ip link set lab0 down"), 0);
  for (int event = 0; event < 2; ++event)  // about the port, and the queue pair
    shaken.ia.async_evd().expect(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
  side.ep.disconnect();
  ASSERT_EQ(std::system("ip link set lab0 up"), 0);
  ASSERT_TRUE(eventually(
      [] { return std::system("grep -qs ACTIVE /sys/class/infiniband/rxe0/ports/1/state") == 0; }));
  const Host other("lab-ucm");
  const Pair pair(shaken, other);
  transfer(pair.active, pair.passive);
}

}  // namespace
}  // namespace drivers
