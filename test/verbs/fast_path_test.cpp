// What a message costs a real device, by counting what the provider asks of it.
#include <deque>

#include "test/support/background_call.h"
#include "test/verbs/fixtures.h"
#include "test/verbs/stand_in_state.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(FastPath, VerbsTest);

void write_word(const Pair& pair, uint64_t value, DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_SUPPRESS_FLAG) {
  pair.active.buffer.set_word(0, value);
  pair.active.ep.write(pair.active.buffer.local(0, 8), pair.passive.buffer.remote(0, 8), value, flags);
  if (!eventually([&] { return pair.passive.buffer.word(0) == value; }))
    fail(std::to_string(value) + " never landed");
}

TEST_P(FastPath, OneSuppressedRequestInSixteenMakesACompletion) {
  const Host host(adapter_name());
  const Pair pair(host, {.depth = 64});
  const int before = stand_in::signalled_requests();
  for (uint64_t i = 1; i <= 160; ++i) write_word(pair, i);
  EXPECT_EQ(stand_in::signalled_requests() - before, 10);
  write_word(pair, 161, DAT_COMPLETION_DEFAULT_FLAG);
  pair.active.requests.expect_completion(161);
  pair.active.requests.expect_quiet();
}

TEST_P(FastPath, UnsignalledRequestsThatSucceededAreNotFlushed) {
  const Host host(adapter_name());
  for (const auto how : {DAT_CLOSE_GRACEFUL_FLAG, DAT_CLOSE_ABRUPT_FLAG}) {
    for (const bool by_peer : {false, true}) {
      const Pair pair(host, {.depth = 64});
      for (uint64_t i = 1; i <= 5; ++i) write_word(pair, i);
      transfer(pair.passive, pair.active);  // behind the acknowledgements
      (by_peer ? pair.passive : pair.active).ep.disconnect(how);
      pair.active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
      EXPECT_FALSE(pair.active.requests.dequeue());
    }
  }
}

TEST_P(FastPath, UnsignalledRequestsThatSucceededAreNotFlushedThoughTheDeviceFlushesLate) {
  const Host host(adapter_name());
  const Pair pair(host, {.depth = 64});
  for (uint64_t i = 1; i <= 5; ++i) write_word(pair, i);
  transfer(pair.passive, pair.active);
  // The wait for acknowledgements makes 50 polls at most, and the usual one for a flush 20 at most.
  stand_in::delay_completions(stand_in::queue_pairs().front()->send_cq, 75);
  pair.passive.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
  pair.active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_FALSE(pair.active.requests.dequeue());
}

// The wait for acknowledgements makes one poll in each millisecond, and ends with the post of an empty write.
TEST_P(FastPath, APeersDisconnectHardlyWaitsForASuppressedRequest) {
  constexpr int kDelayedPolls = 60;
  const Host host(adapter_name());
  const Host peer(adapter_name());
  const Pair pair(host, peer);
  write_word(pair, 1);
  transfer(pair.passive, pair.active);
  const Worker disconnecting([&] {
    stand_in::delay_completions(stand_in::queue_pairs().front()->send_cq, kDelayedPolls);
    stand_in::hold_next("ibv_post_send");
    pair.passive.ep.disconnect();
  });
  {
    const stand_in::Hold hold;
    EXPECT_GE(stand_in::Locked()->empty_polls, kDelayedPolls - 4);
  }
  pair.active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// Soft-RoCE raises no event for a queue pair's last receive.
void pretend_to_be_mellanox() {
  constexpr uint32_t kMellanox = 0x02c9;
  stand_in::pretend({.edit_attributes = [](ibv_device_attr& device) { device.vendor_id = kMellanox; }});
}

void expect_free_to_await_last_receive(Side& newest) {
  ibv_qp* const queue_pair = stand_in::queue_pairs().back();
  const BackgroundCall freeing([&] { return newest.ep.free(), DAT_SUCCESS; });
  pause_for(kQuietTime);
  ASSERT_FALSE(freeing.has_returned());
  stand_in::raise(IBV_EVENT_QP_LAST_WQE_REACHED, queue_pair);
  MUST(freeing.result());
}

TEST_P(FastPath, FreeingAnEndpointOnASharedQueueAwaitsItsLastReceive) {
  pretend_to_be_mellanox();
  const Host host(adapter_name());
  const SharedQueue queue(host.zone, 4);
  const Side client(host);
  Side server(host, {.srq = queue});
  connect(client, server);
  expect_free_to_await_last_receive(server);
}

TEST_P(FastPath, FreeingAnUnconnectedDatagramEndpointOnASharedQueueAwaitsItsLastReceive) {
  pretend_to_be_mellanox();
  const Host host(adapter_name());
  SKIP_UNLESS(host.ia.supports(DAT_IB_ATTR_UD));
  const SharedQueue queue(host.zone, 4);
  const DAT_EP_ATTR attributes = datagram_attributes(host.ia);
  Side server(host, {.attributes = &attributes, .srq = queue});
  expect_free_to_await_last_receive(server);
}

TEST_P(FastPath, AFailureAmongUnsignalledRequestsIsPinnedOnTheRightOne) {
  const Host host(adapter_name());
  const Pair pair(host, {.depth = 64});
  for (uint64_t i = 1; i <= 3; ++i) write_word(pair, i);
  DAT_RMR_TRIPLET wrong = pair.passive.buffer.remote();
  wrong.rmr_context ^= 0x10;
  pair.active.ep.write(pair.active.buffer.local(), wrong, 4, DAT_COMPLETION_SUPPRESS_FLAG);
  pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), 5,
                       DAT_COMPLETION_SUPPRESS_FLAG);
  expect_access_error(pair.active, 4);
  pair.active.requests.expect_completion(5, DAT_DTO_ERR_FLUSHED);
  EXPECT_FALSE(pair.active.requests.dequeue());
}

TEST_P(FastPath, ABacklogMovesThoughNobodyPolls) {
  stand_in::pretend({.edit_attributes = [](ibv_device_attr& device) { device.max_qp_wr = 8; }});
  const Host host(adapter_name());
  for (const auto flags : {DAT_COMPLETION_SUPPRESS_FLAG, DAT_COMPLETION_DEFAULT_FLAG}) {
    const Pair pair(host, {.depth = 100, .evd_length = 100});
    for (uint64_t i = 1; i <= 100; ++i) write_word(pair, i, flags);
  }

  const Pair pair(host, {.depth = 40});
  for (uint64_t i = 0; i < 40; ++i) pair.passive.ep.receive(pair.passive.buffer.local(8 * i, 8), i);
  pair.active.buffer.set_word(0, 7);
  for (uint64_t i = 0; i < 40; ++i) pair.active.ep.send(pair.active.buffer.local(0, 8), i);
  EXPECT_TRUE(eventually([&] { return pair.passive.buffer.word(size_t{8} * 39) == 7; }));
}

// The send finds no receive, so all behind it fill the device's queue and then the backlog.
TEST_P(FastPath, SmallRequestsAreCopiedAtThePostEvenIntoTheBacklog) {
  stand_in::pretend({.edit_attributes = [](ibv_device_attr& device) { device.max_qp_wr = 8; }});
  constexpr uint64_t kWrites = 40;
  const Host host(adapter_name());
  const Pair pair(host, {.depth = 64});
  pair.active.ep.send(pair.active.buffer.local(0, 0), 0, DAT_COMPLETION_SUPPRESS_FLAG);
  for (uint64_t i = 1; i <= kWrites; ++i) {
    pair.active.buffer.set_word(0, i);
    pair.active.ep.write(pair.active.buffer.local(0, 8), pair.passive.buffer.remote(8 * i, 8), i,
                         i == kWrites ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
  }
  pair.active.buffer.set_word(0, 0);
  pair.passive.ep.receive(pair.passive.buffer.local(0, 8), 0);
  pair.active.requests.expect_completion(kWrites);
  for (uint64_t i = 1; i <= kWrites; ++i) EXPECT_EQ(pair.passive.buffer.word(8 * i), i);
}

TEST_P(FastPath, QueuesAreSizedAsOfaDaplSizesThem) {
  const Host host(adapter_name());
  const Side side(host, {.depth = 2000, .evd_length = 4096});
  ibv_qp* const queue_pair = stand_in::queue_pairs().back();
  EXPECT_GE(queue_pair->send_cq->cqe, 4096);
  EXPECT_FALSE(stand_in::calls_made().contains("ibv_resize_cq"));
  EXPECT_EQ(stand_in::last_capacity().max_inline_data, adapter_name() == "lab-scm" ? 200U : 64U);
}

TEST_P(FastPath, OnlyTheQueueThatIsRefusedIsHalved) {
  stand_in::pretend({.true_send_depth = 1024});
  const Host host(adapter_name());
  const Side side(host, {.depth = 4096});
  EXPECT_EQ(stand_in::last_capacity().max_send_wr, 1024U);
  EXPECT_EQ(stand_in::last_capacity().max_recv_wr, 4096U);
}

TEST_P(FastPath, CompletionQueuesTakeTheDevicesInterruptsInTurn) {
  const Host host(adapter_name());
  const Side side(host);
  const int vectors = stand_in::queue_pairs().back()->context->num_comp_vectors;
  ASSERT_GT(vectors, 1);
  std::deque<Evd> evds;
  std::set<int> used;
  for (int i = 0; i < vectors; ++i) {
    evds.emplace_back(host.ia, DAT_EVD_DTO_FLAG);
    used.insert(stand_in::last_completion_vector());
  }
  EXPECT_EQ(std::ssize(used), vectors);
}

}  // namespace
}  // namespace verbs_test
