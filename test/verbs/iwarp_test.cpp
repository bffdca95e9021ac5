// What is particular to iWARP, on siw.
#include <array>

#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

class Iwarp : public VerbsTest {
 protected:
  Host host{"lab-cma"};
};

TEST_F(Iwarp, ItsLimitsShowInTheAttributes) {
  EXPECT_EQ(host.ia.attribute("DAT_IB_ACTIVE_SENDS_FIRST"), "TRUE");
  EXPECT_EQ(host.ia.attribute("DAT_IB_IMMED_DATA"), "FALSE");
  EXPECT_EQ(host.ia.limits().max_iov_segments_per_rdma_read, 1);
  EXPECT_EQ(host.ia.limits().max_dto_per_ep, 32768);
  EXPECT_EQ(host.ia.limits().extension_supported, DAT_EXTENSION_NONE);
  EXPECT_EQ(host.ia.limits().extension_version, DAT_IB_EXTENSION_VERSION);
  EXPECT_EQ(host.ia.attribute("DAT_EXTENSION_INTERFACE"), "FALSE");
}

// The lab's link leads nowhere. siw itself would hold the event thread for as long as TCP goes on trying.
TEST_F(Iwarp, AConnectThatNoHostAnswersKeepsItsTimeout) {
  Contact silent = unused_contact(host.ia);
  reinterpret_cast<sockaddr_in*>(silent.address.get())->sin_addr.s_addr += htonl(1);
  const Side side(host);
  side.ep.connect(silent, {}, 200'000);
  side.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
}

TEST_F(Iwarp, ARequestThatIsGivenUpHoldsNothingBack) {
  const Listener deaf(host.ia);
  DAT_CR_HANDLE request = nullptr;
  {
    const Zone zone(host.ia);
    const Evd transfers(host.ia, DAT_EVD_DTO_FLAG);
    const Evd outcomes(host.ia, DAT_EVD_CONNECTION_FLAG);
    const Endpoint asking(zone, transfers, transfers, outcomes);
    asking.connect(deaf.contact);
    request = deaf.evd.expect_request();
    asking.disconnect();
    outcomes.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
  // Destroying these would have waited for the answer.
  EXPECT_EQ(stand_in::queue_pairs().size(), 1U);
  MUST(dat_cr_reject(request, 0, nullptr));
  EXPECT_TRUE(eventually([] { return stand_in::queue_pairs().empty(); }));
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

TEST_F(Iwarp, AReadOfSeveralSegmentsIsRefused) {
  const Pair pair(host);
  std::array segments{pair.active.buffer.local(0, 8), pair.active.buffer.local(64, 8)};
  const DAT_RMR_TRIPLET remote = pair.passive.buffer.remote();
  EXPECT_REFUSED(dat_ep_post_rdma_read(pair.active.ep, 2, segments.data(), {}, &remote, {}),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  transfer(pair.active, pair.passive);
}

TEST_F(Iwarp, AFencedReadAndAWriteBehindAReadCompleteInOrder) {
  const Pair pair(host, {.buffer_size = 1 << 20});
  const Side& side = pair.active;
  pair.passive.buffer.fill(1);
  const Buffer word(host.zone, 8);
  side.ep.read(side.buffer.local(), pair.passive.buffer.remote(), 1);
  side.ep.write(word.local(), word.remote(), 2);
  side.ep.read(word.local(), pair.passive.buffer.remote(), 3, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  side.requests.expect_completion(1);
  EXPECT_TRUE(side.buffer.holds(1));
  side.requests.expect_completion(2);
  side.requests.expect_completion(3);
}

// cxgb4 does this between the peer's close and the event that tells of it.
TEST_F(Iwarp, APostThatIsRefusedAsThePeerClosesIsFlushed) {
  const Pair pair(host);
  ibv_qp_attr closing{.qp_state = IBV_QPS_SQD};
  stand_in::hold_next("rdma_get_cm_event");
  ASSERT_EQ(ibv_modify_qp(stand_in::queue_pairs().back(), &closing, IBV_QP_STATE), 0);
  {
    const stand_in::Hold hold;
    stand_in::fail_next("ibv_post_recv", -EINVAL);
    pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  }
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  pair.passive.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

// That is siw's answer when the kernel refuses a request that is already in the queue.
TEST_F(Iwarp, MinusOneFromAPostBreaksTheConnection) {
  const Pair pair(host);
  stand_in::fail_next("ibv_post_send", -1);
  pair.active.ep.send(pair.active.buffer.local(0, 8), 1);
  pair.active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  pair.active.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

}  // namespace
}  // namespace verbs_test
