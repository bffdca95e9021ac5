// The active guest sends, the other receives, and both drop packets or delay them.
#include "test/verbs/two_guests.h"

namespace verbs_test {
namespace {

constexpr int kMessages = 128;
constexpr size_t kSize = 16 << 10;

class LossyLink : public TwoGuests {
 protected:
  static uint64_t sequence_errors(const Adapter& ia) {
    DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS]{};
    MUST(dat_ib_query_counters(ia.get(), DCNT_IA_ALL_COUNTERS, counters, 0));
    return counters[is_active() ? DCNT_IA_DIAG_ERR_SQ_OOS : DCNT_IA_DIAG_ERR_RQ_OOS];
  }
};
ON_EVERY_ADAPTER(LossyLink);

TEST_P(LossyLink, EveryMessageArrivesOnceAndWholeAndTheLossIsCounted) {
  const ScopedVariable quick_retries("DAPL_ACK_TIMER", "17");
  shell("tc qdisc replace dev lab0 root netem loss 3%");
  const Host host(adapter_name());
  const Side side(host, {.buffer_size = kMessages * kSize, .depth = kMessages, .evd_length = kMessages});
  const Listener listener(host.ia);
  MUST(dat_ib_start_counter(host.ia.get(), DCNT_IA_DIAG));
  const Contact contact = exchange(listener.contact);

  if (is_active()) {
    side.buffer.fill(9);
    side.ep.connect(contact);
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    for (int i = 0; i < kMessages; ++i) {
      side.ep.send(side.buffer.local(i * kSize, kSize), i);
      if (i >= 8) side.requests.expect_completion(i - 8);
    }
    for (int i = kMessages - 8; i < kMessages; ++i) side.requests.expect_completion(i);
    side.ep.disconnect();
  } else {
    for (int i = 0; i < kMessages; ++i) side.ep.receive(side.buffer.local(i * kSize, kSize), i);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    for (int i = 0; i < kMessages; ++i)
      EXPECT_EQ(side.receives.expect_completion(i).transfered_length, kSize);
    EXPECT_TRUE(side.buffer.holds(9));
  }
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  MUST(dat_ib_stop_counter(host.ia.get(), DCNT_IA_DIAG));
  EXPECT_GT(sequence_errors(host.ia), 0U);
  meet("done");
}

// One send takes several times as long as a graceful disconnect waits without progress.
constexpr size_t kLongSend = 1 << 20;
constexpr const char* kSlowly = " root netem rate 4mbit";
constexpr const char* kDrainTime = "600";

void send_and_drain(const Side& side) {
  side.buffer.fill(5);
  side.ep.send(side.buffer.local(), 1);
  side.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  side.requests.expect_completion(1);
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(LossyLink, AGracefulDisconnectWaitsForASendThatIsOnlySlow) {
  const ScopedVariable short_drain("DAPL_DRAIN_TIME_MS", kDrainTime);
  shell(std::string("tc qdisc del dev lab0 root; tc qdisc add dev lab0") + kSlowly);
  const Host host(adapter_name());
  const Side side(host, {.buffer_size = kLongSend});
  const Listener listener(host.ia);
  const Contact contact = exchange(listener.contact);
  side.ep.receive(side.buffer.local(), 1);
  is_active() ? side.ep.connect(contact) : side.ep.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  if (is_active()) {
    send_and_drain(side);
  } else {
    side.receives.expect_completion(1);
    EXPECT_TRUE(side.buffer.holds(5));
    side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
  meet("drained");
  shell("tc qdisc del dev lab0 root");
}

// Here because the lab has netem, which a host may lack.
TEST(LossyLinkOverTcp, AGracefulDisconnectWaitsForASendThatIsOnlySlow) {
  const ScopedVariable short_drain("DAPL_DRAIN_TIME_MS", kDrainTime);
  shell(std::string("ip link set lo mtu 1500; tc qdisc add dev lo") + kSlowly);
  const Host host("ofa-v2-soft-tcp");
  const Pair pair(host, {.buffer_size = kLongSend});
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  send_and_drain(pair.active);
  pair.passive.receives.expect_completion(1);
  EXPECT_TRUE(pair.passive.buffer.holds(5));
  shell("tc qdisc del dev lo root");
}

}  // namespace
}  // namespace verbs_test
