// Devices that can do less than soft-RoCE, and queues deeper than the device's.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(OddDevices, VerbsTest);

// Queues hold 8 work requests, and completion queues 15.
void pretend_tiny_queues(bool resizes_cqs = true) {
  const auto shrink = [](ibv_device_attr& device) {
    device.max_qp_wr = device.max_srq_wr = 8;
    device.max_cqe = 15;
  };
  stand_in::pretend({.edit_attributes = shrink, .resizes_cqs = resizes_cqs});
}

// Posts everything before reaping anything. Message i carries the word i + 1 from and to offset 8 i.
void stream_words(const Side& from, const Side& to, int count) {
  for (int i = 0; i < count; ++i) from.buffer.set_word(8 * i, i + 1);
  for (int i = 0; i < count; ++i) from.ep.send(from.buffer.local(8 * i, 8), i);
  int sent = 0;
  int received = 0;
  const auto reap = [](const Evd& evd, int& next) {
    while (const auto event = evd.dequeue()) {
      const auto& done = event->event_data.dto_completion_event_data;
      if (done.status != DAT_DTO_SUCCESS || done.user_cookie.as_64 != uint64_t(next++)) fail("out of order");
    }
  };
  ASSERT_TRUE(eventually([&] {
    reap(from.requests, sent);
    reap(to.receives, received);
    return sent == count && received == count;
  })) << sent
      << " sent, " << received << " received";
  for (int i = 0; i < count; ++i) ASSERT_EQ(to.buffer.word(8 * i), uint64_t(i + 1));
}

void fill_both_queues(const Pair& pair, int depth) {
  for (int i = 0; i < depth; ++i) pair.passive.ep.receive(pair.passive.buffer.local(8 * i, 8), i);
  stream_words(pair.active, pair.passive, depth);
}

TEST_P(OddDevices, ASendSucceedsThoughThePeersDisconnectOvertakesItsAcknowledgement) {
  const Host host(adapter_name());
  const Pair pair(host);
  stand_in::delay_completions(stand_in::queue_pairs().front()->send_cq, 10);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  pair.active.ep.send(pair.active.buffer.local(0, 8), 2);
  pair.passive.receives.expect_completion(1);
  disconnect(pair.passive, pair.active);
  pair.active.requests.expect_completion(2);
}

TEST_P(OddDevices, AFailedRequestBreaksTheConnectionThoughThePeersDisconnectOvertakesIt) {
  const Host host(adapter_name());
  const Pair pair(host);
  const Zone other(host.ia);
  const Buffer foreign(other, 4096);
  stand_in::delay_completions(stand_in::queue_pairs().front()->send_cq, 10);
  pair.active.ep.send(foreign.local(), 1);
  pair.passive.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
  pair.active.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_NE(pair.active.requests.next().event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
}

TEST_P(OddDevices, APlainDeviceAdvertisesNothingThatItLacksAndWorks) {
  const auto strip = [](ibv_device_attr& device) {
    device.atomic_cap = IBV_ATOMIC_NONE;
    device.max_srq = 0;
    device.device_cap_flags &= ~(IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
    device.max_mr_size = uint64_t{1} << 32;
  };
  stand_in::pretend({.edit_attributes = strip, .inline_size = 0});
  const Host host(adapter_name());
  EXPECT_EQ(host.ia.attribute("DAT_IB_FETCH_AND_ADD"), "FALSE");
  EXPECT_EQ(host.ia.attribute("DAT_IB_CMP_AND_SWAP"), "FALSE");
  EXPECT_EQ(host.ia.attribute("DAT_IB_MAX_INLINE"), "0");
  EXPECT_EQ(host.ia.limits().max_srqs, 0);
  EXPECT_EQ(host.ia.limits().max_rmrs, 0);
  EXPECT_EQ(host.ia.limits().max_lmr_block_size, UINT32_MAX);

  const Pair pair(host);
  DAT_LMR_TRIPLET local = pair.active.buffer.local(0, 8);
  DAT_RMR_TRIPLET remote = pair.passive.buffer.remote(0, 8);
  EXPECT_REFUSED(dat_ib_post_fetch_and_add(pair.active.ep.get(), 1, &local, cookie(1), &remote,
                                           DAT_COMPLETION_DEFAULT_FLAG),
                 DAT_MODEL_NOT_SUPPORTED);
  transfer(pair.active, pair.passive, 8);
}

TEST_P(OddDevices, InlineSizeStepsDownToWhatTheDeviceTakes) {
  stand_in::pretend({.inline_size = 48});
  const Host host(adapter_name());
  const size_t size = std::stoul(host.ia.attribute("DAT_IB_MAX_INLINE"));
  EXPECT_EQ(size, 48U);
  const Pair pair(host);
  transfer(pair.active, pair.passive, size);
  transfer(pair.active, pair.passive, size + 1);
}

// Without inline data the endpoint would not copy small requests at the post, as the adapter has promised.
TEST_P(OddDevices, AnEndpointIsRefusedIfItCannotHaveTheAdaptersInlineSize) {
  const Host host(adapter_name());
  stand_in::pretend({.inline_size = 0});
  const Capture log(STDERR_FILENO);
  EXPECT_ANY_THROW(const Side side(host));
  EXPECT_MENTIONS(log.text(), "DAPL_MAX_INLINE");

  const ScopedVariable none("DAPL_MAX_INLINE", "0");
  const Host lowered(adapter_name());
  const Pair pair(lowered);
  transfer(pair.active, pair.passive, 8);
}

TEST_P(OddDevices, SettingsLowerInlineSizeAndMtu) {
  const ScopedVariable inline_size("DAPL_MAX_INLINE", "16");
  const ScopedVariable mtu("DAPL_IB_MTU", "1500");
  const Adapter ia(adapter_name());
  EXPECT_EQ(ia.attribute("DAT_IB_MAX_INLINE"), "16");
  EXPECT_EQ(ia.attribute("DAT_IB_TRANSPORT_MTU"), "1024");
}

TEST_P(OddDevices, QueuesDeeperThanTheDevicesKeepTheirOrder) {
  pretend_tiny_queues();
  const Host host(adapter_name());
  const Pair pair(host, {.depth = 200, .evd_length = 256});
  fill_both_queues(pair, 200);
  fill_both_queues(pair, 200);
}

TEST_P(OddDevices, ADeviceThatRefusesItsOwnLimitStillGivesTheDepth) {
  stand_in::pretend({.true_queue_depth = 1024});
  const Host host(adapter_name());
  fill_both_queues(Pair(host, {.buffer_size = 24'000, .depth = 3000, .evd_length = 3000}), 3000);
}

TEST_P(OddDevices, FiftyThousandReceivesFlushInOrderOnAShortEvd) {
  constexpr int kDepth = 50'000;  // more than one completion queue of soft-RoCE holds
  const Host host(adapter_name());
  const Pair pair(host, {.depth = kDepth, .evd_length = 1024});
  for (int i = 0; i < kDepth; ++i) pair.passive.ep.receive(pair.passive.buffer.local(), i);
  disconnect(pair.active, pair.passive);
  for (int i = 0; i < kDepth; ++i) pair.passive.receives.expect_completion(i, DAT_DTO_ERR_FLUSHED);
  EXPECT_FALSE(host.ia.async_evd().dequeue());
}

TEST_P(OddDevices, AWaiterHearsOfEveryCompletionQueueBehindItsEvd) {
  for (const bool resizes_cqs : {true, false}) {
    pretend_tiny_queues(resizes_cqs);
    const Host host(adapter_name());
    const Listener listener(host.ia);
    const Evd receives(host.ia, DAT_EVD_DTO_FLAG);
    const Evd others(host.ia, DAT_EVD_DTO_FLAG);
    const Evd connections(host.ia, DAT_EVD_CONNECTION_FLAG);
    std::deque<Side> senders;
    std::deque<Endpoint> receivers;
    for (uint64_t i = 0; i < 4; ++i) {
      const Side& sender = senders.emplace_back(host);
      const Endpoint& receiver = receivers.emplace_back(host.zone, receives, others, connections);
      sender.ep.connect(listener.contact);
      receiver.accept(listener.evd.expect_request());
      sender.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      receiver.receive(sender.buffer.local(), i);

      std::jthread late_sender([&] {
        pause_for(kQuietTime);
        sender.ep.send(sender.buffer.local(0, 8), i);
      });
      receives.expect_completion(i);
    }
    EXPECT_NE(stand_in::queue_pairs()[1]->recv_cq, stand_in::queue_pairs()[7]->recv_cq);
  }
}

TEST_P(OddDevices, ASharedQueueDeeperThanTheDevicesKeepsItsOrderAndWatermark) {
  pretend_tiny_queues();
  const Host host(adapter_name());
  const SharedQueue shared(host.zone, 4);
  const Side active(host, {.depth = 100, .evd_length = 128});
  const Side passive(host, {.evd_length = 128, .srq = shared});
  connect(active, passive);
  MUST(dat_srq_resize(shared, 100));
  for (int i = 0; i < 100; ++i) shared.receive(passive.buffer.local(8 * i, 8), i);
  MUST(dat_srq_set_lw(shared, 20));
  stream_words(active, passive, 100);
  EXPECT_EQ(host.ia.async_evd().next().event_data.asynch_error_event_data.reason,
            DAT_SRQ_LOW_WATERMARK_EVENT);
  EXPECT_FALSE(host.ia.async_evd().dequeue());
}

TEST_P(OddDevices, ANegativeResultOfAPostIsAnErrnoToo) {
  const Host host(adapter_name());
  const Pair pair(host);
  DAT_LMR_TRIPLET segment = pair.active.buffer.local();
  stand_in::fail_next("ibv_post_send", -ENOMEM);
  EXPECT_REFUSED(dat_ep_post_send(pair.active.ep, 1, &segment, {}, {}), DAT_INSUFFICIENT_RESOURCES);
  transfer(pair.active, pair.passive);
}

TEST_P(OddDevices, BindsWaitInTheBacklogLikeOtherRequests) {
  pretend_tiny_queues();
  const Host host(adapter_name());
  for (const bool for_endpoint : {false, true}) {
    const Pair pair(host, {.depth = 32});
    const Window window(host.zone, for_endpoint);
    DAT_RMR_TRIPLET remote{};
    for (int i = 0; i < 32; ++i) remote = window.bind(pair.passive, i);
    for (int i = 0; i < 32; ++i) {
      const DAT_EVENT event = pair.passive.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
      ASSERT_EQ(event.event_data.rmr_completion_event_data.status, DAT_RMR_BIND_SUCCESS);
    }
    pair.active.buffer.fill(7);
    pair.active.ep.write(pair.active.buffer.local(), remote, 1);
    pair.active.requests.expect_completion(1);
    EXPECT_TRUE(pair.passive.buffer.holds(7));
  }
}

TEST_P(OddDevices, AWindowWhoseBindWasFlushedServesAnotherConnection) {
  const Host host(adapter_name());
  for (const bool for_endpoint : {false, true}) {
    const Pair first(host);
    const Pair second(host);
    const Window window(host.zone, for_endpoint);
    first.passive.ep.read(first.passive.buffer.local(), {}, 1);  // fails, and what follows is flushed
    window.bind(first.passive, 2);
    expect_access_error(first.passive, 1);

    const DAT_RMR_TRIPLET remote = window.bind(second.passive, 3);
    second.passive.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
    second.active.ep.write(second.active.buffer.local(), remote, 4);
    second.active.requests.expect_completion(4);
  }
}

TEST_P(OddDevices, ReadOnlyMemoryRegistersThoughWindowsAreOffered) {
  const Host host(adapter_name());
  const Pair pair(host);
  const Memory constant(4096);
  constant.fill(3);
  ASSERT_EQ(mprotect(constant.data(), constant.size(), PROT_READ), 0);
  const Region region(host.zone, constant.data(), constant.size(),
                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG);
  pair.active.ep.read(pair.active.buffer.local(), region.remote(), 1);
  pair.active.requests.expect_completion(1);
  EXPECT_TRUE(pair.active.buffer.holds(3));
}

}  // namespace
}  // namespace verbs_test
