// The asynchronous events that soft-RoCE never raises.
#include <fcntl.h>
#include <unistd.h>

#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(RaisedEvents, VerbsTest);

ibv_qp* oldest_queue_pair() { return stand_in::queue_pairs().front(); }
ibv_qp* newest_queue_pair() { return stand_in::queue_pairs().back(); }

void expect_broken_and_flushed(const Side& side, uint64_t receive_cookie) {
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  side.receives.expect_completion(receive_cookie, DAT_DTO_ERR_FLUSHED);
  EXPECT_EQ(side.ep.state(), DAT_EP_STATE_DISCONNECTED);
}

TEST_P(RaisedEvents, AQueuePairErrorBreaksThatEndpointAlone) {
  const Host host(adapter_name());
  const Pair bystanders(host);
  for (const ibv_event_type type :
       {IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_QP_LAST_WQE_REACHED}) {
    SCOPED_TRACE(ibv_event_type_str(type));
    const Pair pair(host);
    pair.passive.ep.receive(pair.passive.buffer.local(), 1);
    stand_in::raise(type, newest_queue_pair());
    expect_async(host.ia, DAT_ASYNC_ERROR_EP_BROKEN, pair.passive.ep);
    expect_broken_and_flushed(pair.passive, 1);
    pair.active.connection.expect_closing();
  }
  transfer(bystanders.active, bystanders.passive);
  EXPECT_FALSE(host.ia.async_evd().dequeue());
}

TEST_P(RaisedEvents, AnEventAboutAnEndedConnectionIsOnlyAcknowledged) {
  const Host host(adapter_name());
  const Pair pair(host);
  disconnect(pair.active, pair.passive);
  stand_in::raise(IBV_EVENT_QP_LAST_WQE_REACHED, newest_queue_pair());
  stand_in::raise(IBV_EVENT_QP_FATAL, oldest_queue_pair());
  EXPECT_FALSE(host.ia.async_evd().dequeue());
  EXPECT_FALSE(pair.active.connection.dequeue());
}

TEST_P(RaisedEvents, HarmlessOnesReachNobody) {
  const Host host(adapter_name());
  const Pair pair(host);
  for (const ibv_event_type type :
       {IBV_EVENT_COMM_EST, IBV_EVENT_SQ_DRAINED, IBV_EVENT_PATH_MIG, IBV_EVENT_PATH_MIG_ERR}) {
    stand_in::raise(type, newest_queue_pair());
  }
  for (const ibv_event_type type :
       {IBV_EVENT_PORT_ACTIVE, IBV_EVENT_CLIENT_REREGISTER, IBV_EVENT_GID_CHANGE}) {
    stand_in::raise(type, newest_queue_pair()->context, 1);
  }
  stand_in::raise(IBV_EVENT_PORT_ERR, newest_queue_pair()->context, 2);  // another port's
  transfer(pair.active, pair.passive);
  EXPECT_FALSE(host.ia.async_evd().dequeue());
  EXPECT_FALSE(pair.passive.connection.dequeue());
}

TEST_P(RaisedEvents, APortEventNamesItsAdapterAndSparesConnections) {
  const Host host(adapter_name());
  const Host other(adapter_name());
  const Pair pair(host);
  for (const ibv_event_type type :
       {IBV_EVENT_PORT_ERR, IBV_EVENT_LID_CHANGE, IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE}) {
    stand_in::raise(type, newest_queue_pair()->context, 1);
    expect_async(host.ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, host.ia);
  }
  transfer(pair.active, pair.passive);
  EXPECT_FALSE(other.ia.async_evd().dequeue());
}

TEST_P(RaisedEvents, ACompletionQueueErrorNamesItsEvd) {
  const Host host(adapter_name());
  const Pair pair(host);
  stand_in::raise(IBV_EVENT_CQ_ERR, newest_queue_pair()->recv_cq);
  expect_async(host.ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, pair.passive.receives);
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
}

TEST_P(RaisedEvents, ASharedQueueErrorNamesThatQueue) {
  const Host host(adapter_name());
  const SharedQueue bystander(host.zone, 4);
  const SharedQueue queue(host.zone, 4);
  stand_in::raise(IBV_EVENT_SRQ_ERR, stand_in::shared_queues().back());
  EXPECT_EQ(expect_async(host.ia, DAT_ASYNC_ERROR_EP_BROKEN, queue), DAT_SRQ_OTHER_ERROR);
  DAT_SRQ_PARAM parameters{};
  MUST(dat_srq_query(queue, DAT_SRQ_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.srq_state, DAT_SRQ_STATE_ERROR);
}

TEST_P(RaisedEvents, AFatalDeviceErrorBreaksEveryConnectionAndTheAdapterStillCloses) {
  Host host(adapter_name());
  const Pair pair(host);
  pair.active.ep.receive(pair.active.buffer.local(), 1);
  pair.passive.ep.receive(pair.passive.buffer.local(), 2);
  stand_in::raise(IBV_EVENT_DEVICE_FATAL, newest_queue_pair()->context, 0);
  EXPECT_EQ(expect_async(host.ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, host.ia), DAT_IA_CATASTROPHIC_ERROR);
  expect_broken_and_flushed(pair.active, 1);
  expect_broken_and_flushed(pair.passive, 2);
  host.ia.free();
}

// A hardware driver closes the channels of a device that is removed, and soft-RoCE does not. A pipe that has
// no reader polls in the same way.
TEST_P(RaisedEvents, AClosedCompletionChannelMakesNobodySpin) {
  const Host host(adapter_name());
  const Cno cno(host.ia);
  const Side side(host);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  close(ends[0]);
  for (const ibv_cq* queue : {newest_queue_pair()->send_cq, newest_queue_pair()->recv_cq})
    ASSERT_GE(dup3(ends[1], queue->channel->fd, O_CLOEXEC), 0);
  close(ends[1]);

  MUST(dat_evd_modify_cno(side.requests, cno));
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  EXPECT_REFUSED(dat_evd_wait(side.receives, kQuietTime, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
  std::array<DAT_UINT64, DCNT_EVD_ALL_COUNTERS> counts{};
  MUST(dat_ib_query_counters(side.receives, DCNT_EVD_ALL_COUNTERS, counts.data(), 0));
  EXPECT_LE(counts[DCNT_EVD_WAIT_BLOCKED], 2U);
  MUST(dat_ib_query_counters(side.requests, DCNT_EVD_ALL_COUNTERS, counts.data(), 0));
  EXPECT_LE(counts[DCNT_EVD_DTO_CALLBACK], 1U);
}

// The active side is established, and its last message has not left.
class LateHandshake : public VerbsTest {
 protected:
  void SetUp() override {
    stand_in::hold_last_handshake_message();
    passive.ep.receive(passive.buffer.local(), 1);
    active.ep.connect(listener.contact);
    passive.ep.accept(listener.evd.expect_request());
    active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    passive.connection.expect_quiet();
  }

  void expect_a_working_connection_with_no_second_event() const {
    stand_in::release_last_handshake_message();
    transfer(passive, active);
    disconnect(passive, active);
  }

  Host host{adapter_name()};
  Listener listener{host.ia};
  Side active{host};
  Side passive{host};
};
INSTANTIATE_TEST_SUITE_P(On, LateHandshake, testing::Values("lab-cma"), adapter_label);

TEST_P(LateHandshake, CommEstEstablishes) {
  stand_in::raise(IBV_EVENT_COMM_EST, newest_queue_pair());
  passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_a_working_connection_with_no_second_event();
}

TEST_P(LateHandshake, AFirstReceiveEstablishes) {
  active.ep.send(active.buffer.local(0, 8), 2);
  passive.receives.expect_completion(1);
  passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_a_working_connection_with_no_second_event();
}

TEST_P(LateHandshake, ADisconnectWaitsForItAndStillReachesThePeer) {
  stand_in::raise(IBV_EVENT_COMM_EST, newest_queue_pair());
  passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  passive.ep.disconnect();
  passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  stand_in::release_last_handshake_message();
  active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(LateHandshake, TheKernelIsToldIfItNeverComes) {
  stand_in::raise(IBV_EVENT_COMM_EST, newest_queue_pair());
  passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  stand_in::fail_next("rdma_notify", EISCONN);
  EXPECT_TRUE(eventually([] { return stand_in::failed_call() == "rdma_notify"; }));
  expect_a_working_connection_with_no_second_event();
}

}  // namespace
}  // namespace verbs_test
