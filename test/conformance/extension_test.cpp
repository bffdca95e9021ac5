// The InfiniBand extensions on reliable endpoints: immediate data, atomics and counters.
#include <unistd.h>

#include <array>
#include <set>

#include "test/support/adapter_test.h"
#include "test/support/process.h"

namespace support {
namespace {

// Checks an extension's successful completion, and gives its ordinary half.
DAT_DTO_COMPLETION_EVENT_DATA check_extension_event(const DAT_EVENT& event, uint64_t cookie_value,
                                                    DAT_IB_EXT_TYPE type) {
  const auto& completion = event.event_data.dto_completion_event_data;
  EXPECT_EQ(completion.user_cookie.as_64, cookie_value);
  EXPECT_EQ(completion.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(extension_data(event).type, type);
  EXPECT_EQ(extension_data(event).status, DAT_OP_SUCCESS);
  return completion;
}

class ImmediateData : public PairTest {
 protected:
  void SetUp() override { SKIP_UNLESS(ia.supports(DAT_IB_ATTR_IMMED_DATA)); }

  DAT_RMR_TRIPLET target = passive.buffer.remote();
};
ON_EVERY_ADAPTER(ImmediateData);

TEST_P(ImmediateData, ComesWithTheWriteAndTakesAReceive) {
  EXPECT_EQ(ia.limits().extension_supported, DAT_EXTENSION_IB);
  EXPECT_EQ(ia.limits().extension_version, DAT_IB_EXTENSION_VERSION);
  const Buffer untouched(zone, 64);
  for (const size_t size : {0, 8, 4096}) {
    active.buffer.fill(size);
    passive.ep.receive(untouched.local(), 1);
    DAT_LMR_TRIPLET source = active.buffer.local(0, size);
    MUST(dat_ib_post_rdma_write_immed(active.ep, 1, &source, cookie(2), &target, 0x11223344, 0));

    const auto sent =
        check_extension_event(active.requests.expect(DAT_IB_DTO_EVENT), 2, DAT_IB_RDMA_WRITE_IMMED);
    EXPECT_EQ(+sent.operation, DAT_IB_DTO_RDMA_WRITE_IMMED);
    const DAT_EVENT arrival = passive.receives.expect(DAT_IB_DTO_EVENT);
    const auto received = check_extension_event(arrival, 1, DAT_IB_RDMA_WRITE_IMMED_DATA);
    EXPECT_EQ(received.ep_handle, passive.ep.get());
    EXPECT_EQ(received.transfered_length, size);
    EXPECT_EQ(extension_data(arrival).val.immed.data, 0x11223344U);
    EXPECT_TRUE(passive.buffer.holds(size, 0, size));
  }
  EXPECT_TRUE(untouched.is_zero());
}

TEST_P(ImmediateData, WaitsForAReceiveAndIsNotConfusedWithAPendingWrite) {
  DAT_LMR_TRIPLET source = active.buffer.local(0, 8);
  MUST(dat_ib_post_rdma_write_immed(active.ep, 1, &source, cookie(1), &target, 7, 0));
  active.requests.expect_quiet();
  passive.ep.write(passive.buffer.local(1024, 1024), active.buffer.remote(1024), 2);
  MUST(dat_ep_post_recv(passive.ep, 0, nullptr, cookie(3), {}));
  check_extension_event(passive.receives.expect(DAT_IB_DTO_EVENT), 3, DAT_IB_RDMA_WRITE_IMMED_DATA);
  passive.requests.expect_completion(2);
  check_extension_event(active.requests.expect(DAT_IB_DTO_EVENT), 1, DAT_IB_RDMA_WRITE_IMMED);
}

TEST_P(ImmediateData, RefusesBadArguments) {
  DAT_LMR_TRIPLET source = active.buffer.local(0, 8);
  const Side fresh(host);
  EXPECT_REFUSED(dat_ib_post_rdma_write_immed(fresh.ep, 1, &source, cookie(0), &target, 0, 0),
                 DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_ib_post_rdma_write_immed(active.ep, 1, nullptr, cookie(0), &target, 0, 0),
                 DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_post_rdma_write_immed(active.ep, 1, &source, cookie(0), nullptr, 0, 0),
                 DAT_INVALID_PARAMETER);
  EXPECT_EQ(dat_extension_op(active.ep, DAT_IB_COLLECTIVE_BARRIER_OP), DAT_NOT_IMPLEMENTED);
}

class Atomics : public PairTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS(ia.supports(DAT_IB_ATTR_FETCH_AND_ADD) && ia.supports(DAT_IB_ATTR_CMP_AND_SWAP));
  }

  // These two give the old value.
  uint64_t add(uint64_t addend) {
    MUST(dat_ib_post_fetch_and_add(active.ep, addend, &result, cookie(1), &word, 0));
    check_extension_event(active.requests.expect(DAT_IB_DTO_EVENT), 1, DAT_IB_FETCH_AND_ADD);
    return active.buffer.word(0);
  }
  uint64_t swap_if(uint64_t expected, uint64_t replacement) {
    MUST(dat_ib_post_cmp_and_swap(active.ep, expected, replacement, &result, cookie(2), &word, 0));
    check_extension_event(active.requests.expect(DAT_IB_DTO_EVENT), 2, DAT_IB_CMP_AND_SWAP);
    return active.buffer.word(0);
  }

  void expect_failure_at(DAT_RMR_TRIPLET place) {
    MUST(dat_ib_post_fetch_and_add(active.ep, 1, &result, cookie(3), &place, 0));
    const auto completion = active.requests.next().event_data.dto_completion_event_data;
    EXPECT_EQ(completion.user_cookie.as_64, 3U);
    EXPECT_NE(completion.status, DAT_DTO_SUCCESS);
    active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  }

  Buffer counter{zone, 64, DAT_MEM_PRIV_ALL_FLAG | DAT_MEM_PRIV_EXTENSION_BASE};
  DAT_RMR_TRIPLET word = counter.remote(8, 8);
  DAT_LMR_TRIPLET result = active.buffer.local(0, 8);
};
ON_EVERY_ADAPTER(Atomics);

TEST_P(Atomics, AddWrapsAndGivesTheOldValue) {
  counter.set_word(8, 0x1'0000'0005);
  EXPECT_EQ(add(0x2'0000'0001), 0x1'0000'0005U);
  EXPECT_EQ(add(UINT64_MAX), 0x3'0000'0006U);
  EXPECT_EQ(counter.word(8), 0x3'0000'0005U);
  EXPECT_TRUE(counter.is_zero(0, 8) && counter.is_zero(16));
}

TEST_P(Atomics, SwapHappensOnlyOnAMatch) {
  counter.set_word(8, 5);
  EXPECT_EQ(swap_if(0x1'0000'0005, 9), 5U);
  EXPECT_EQ(counter.word(8), 5U);
  EXPECT_EQ(swap_if(5, UINT64_MAX - 1), 5U);
  EXPECT_EQ(counter.word(8), UINT64_MAX - 1);
}

TEST_P(Atomics, FromTwoConnectionsNeverSeeTheSameValue) {
  const Pair other(host);
  for (uint64_t i = 0; i < 16; ++i) {
    for (const Side* side : {static_cast<const Side*>(&active), &other.passive}) {
      DAT_LMR_TRIPLET slot = side->buffer.local(8 * i, 8);
      MUST(dat_ib_post_fetch_and_add(side->ep, 1, &slot, cookie(i), &word, 0));
    }
  }
  std::set<uint64_t> seen;
  for (uint64_t i = 0; i < 16; ++i) {
    for (const Side* side : {static_cast<const Side*>(&active), &other.passive}) {
      check_extension_event(side->requests.expect(DAT_IB_DTO_EVENT), i, DAT_IB_FETCH_AND_ADD);
      seen.insert(side->buffer.word(8 * i));
    }
  }
  EXPECT_EQ(seen.size(), 32U);
  EXPECT_EQ(counter.word(8), 32U);
}

TEST_P(Atomics, NeedTheirOwnPrivilege) {
  expect_failure_at(passive.buffer.remote(0, 8));
  EXPECT_TRUE(passive.buffer.is_zero());
}

TEST_P(Atomics, RefuseBadArguments) {
  DAT_RMR_TRIPLET misaligned = counter.remote(4, 8);
  DAT_LMR_TRIPLET narrow = active.buffer.local(0, 4);
  EXPECT_REFUSED(dat_ib_post_fetch_and_add(active.ep, 1, nullptr, cookie(0), &word, 0),
                 DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_post_cmp_and_swap(active.ep, 0, 1, &result, cookie(0), nullptr, 0),
                 DAT_INVALID_PARAMETER);
  EXPECT_NE(dat_ib_post_fetch_and_add(active.ep, 1, &narrow, cookie(0), &word, 0), DAT_SUCCESS);
  EXPECT_NE(dat_ib_post_fetch_and_add(active.ep, 1, &result, cookie(0), &misaligned, 0), DAT_SUCCESS);
  EXPECT_EQ(add(1), 0U);
}

ADAPTER_SUITE(Counters, PairTest);

using CounterValues = std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS>;

CounterValues read_counters(DAT_HANDLE object, int index, bool reset = false) {
  CounterValues values{};
  MUST(dat_extension_op(object, DAT_IB_QUERY_COUNTERS_OP, index, values.data(), int{reset}));
  return values;
}

TEST_P(Counters, OfAnEndpointFollowItsTraffic) {
  ASSERT_TRUE(ia.supports(DAT_IB_ATTR_COUNTERS));
  transfer(active, passive, 100);
  transfer(active, passive, 50);
  active.ep.write(active.buffer.local(0, 30), passive.buffer.remote(), 1);
  active.ep.read(active.buffer.local(0, 20), passive.buffer.remote(0, 20), 2);
  const CounterValues sender = read_counters(active.ep, DCNT_EP_ALL_COUNTERS);
  EXPECT_EQ(sender[DCNT_EP_CONNECT], 1U);
  EXPECT_EQ(sender[DCNT_EP_POST_SEND], 2U);
  EXPECT_EQ(sender[DCNT_EP_POST_SEND_DATA], 150U);
  EXPECT_EQ(sender[DCNT_EP_POST_WRITE_DATA], 30U);
  EXPECT_EQ(sender[DCNT_EP_POST_READ_DATA], 20U);
  const CounterValues receiver = read_counters(passive.ep, DCNT_EP_ALL_COUNTERS);
  EXPECT_EQ(receiver[DCNT_EP_POST_RECV], 2U);
  EXPECT_EQ(receiver[DCNT_EP_RECV], 2U);
  EXPECT_EQ(receiver[DCNT_EP_RECV_DATA], 150U);
}

TEST_P(Counters, OfAnAdapterFollowItsObjects) {
  Zone(ia).free();
  const CounterValues values = read_counters(ia, DCNT_IA_ALL_COUNTERS);
  EXPECT_EQ(values[DCNT_IA_PZ_CREATE], 2U);
  EXPECT_EQ(values[DCNT_IA_PZ_FREE], 1U);
  EXPECT_EQ(values[DCNT_IA_EP_CREATE], 2U);
  EXPECT_EQ(values[DCNT_IA_SP_CR_ACCEPTED], 1U);
  EXPECT_EQ(values[DCNT_IA_CM_ACTIVE_EST], 1U);
  EXPECT_EQ(values[DCNT_IA_CM_PASSIVE_EST], 1U);
}

TEST_P(Counters, OfAnEvdFollowItsCalls) {
  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG);
  evd.post_software_event(1);
  for (int i = 0; i < 3; ++i) evd.dequeue();
  const CounterValues values = read_counters(evd, DCNT_EVD_ALL_COUNTERS);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE], 3U);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE_FOUND], 1U);
  EXPECT_EQ(values[DCNT_EVD_DEQUEUE_NOT_FOUND], 2U);
}

TEST_P(Counters, CanBeReadAndResetSingly) {
  transfer(active, passive, 100);
  CounterValues expected{};
  expected[DCNT_EP_POST_SEND] = 1;
  EXPECT_EQ(read_counters(active.ep, DCNT_EP_POST_SEND, true), expected);
  const CounterValues after = read_counters(active.ep, DCNT_EP_ALL_COUNTERS);
  EXPECT_EQ(after[DCNT_EP_POST_SEND], 0U);
  EXPECT_EQ(after[DCNT_EP_POST_SEND_DATA], 100U);
}

TEST_P(Counters, CanBePrinted) {
  transfer(active, passive, 1234);
  const Capture output(STDERR_FILENO);
  MUST(dat_ib_print_counters(active.ep.get(), DCNT_EP_POST_SEND_DATA, 0));
  const std::string text = output.text();
  EXPECT_TRUE(text.find("POST_SEND_DATA") != std::string::npos && text.find("1234") != std::string::npos)
      << text;
}

TEST_P(Counters, OfThePortCanBeStartedAndStopped) {
  for (const int kind : {DCNT_IA_CM, DCNT_IA_LNK, DCNT_IA_DIAG}) {
    MUST(dat_extension_op(ia, DAT_IB_START_COUNTERS_OP, kind));
    transfer(active, passive);
    MUST(dat_extension_op(ia, DAT_IB_STOP_COUNTERS_OP, kind));
  }
  EXPECT_EQ(read_counters(ia, DCNT_IA_ALL_COUNTERS)[DCNT_IA_LNK_ERR_RCV], 0U);
}

TEST_P(Counters, RefuseBadArguments) {
  CounterValues values{};
  for (const int index : {-1, DCNT_EP_ALL_COUNTERS + 1}) {
    EXPECT_REFUSED(dat_ib_query_counters(active.ep.get(), index, values.data(), 0), DAT_INVALID_PARAMETER);
  }
  EXPECT_REFUSED(dat_ib_query_counters(active.ep.get(), 0, nullptr, 0), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_query_counters(zone.get(), 0, values.data(), 0), DAT_INVALID_HANDLE);
}

}  // namespace
}  // namespace support
