// The active guest sends, the other receives, and both drop packets.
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

}  // namespace
}  // namespace verbs_test
