// Connects complete while another connection gives the event thread, or the adapter's lock, no rest.
// Each flood lasts until the test ends it, so an unfair library would never connect.
#include "test/reliability/checked_end.h"
#include "test/reliability/setup.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/child.h"

namespace reliability {
namespace {

class Fairness : public support::HostTest {
 protected:
  // `progress` counts the flood's completions.
  void connect_during_flood(const std::function<uint64_t()>& progress) const {
    constexpr int kConnects = 5;
    for (int i = 0; i < kConnects; ++i) {
      const uint64_t before = progress();
      ASSERT_TRUE(support::eventually([&] { return progress() > before + 8; })) << "the flood has dried up";
      const support::Pair pair(host);
      support::transfer(pair.active, pair.passive);
    }
  }

  const support::Listener listener{ia};
};
ON_EVERY_ADAPTER(Fairness);

// Keeps both ends busy from a proxy agent, so that all the work is the event thread's.
class AgentFlood {
 public:
  AgentFlood(const support::Host& host, const support::Listener& listener)
      : cno_(host.ia), pair_(host, host, 1, cno_) {
    pair_.connect(listener);
    pair_.active.serve();
    pair_.passive.stream();
    MUST(dat_cno_modify_agent(cno_, {this, refill}));
  }
  AgentFlood(const AgentFlood&) = delete;
  AgentFlood& operator=(const AgentFlood&) = delete;
  ~AgentFlood() {
    stopping_ = true;
    // An agent that is running during the first call may still put itself back.
    for (int i = 0; i < 2; ++i) dat_cno_modify_agent(cno_, {});
  }

  uint64_t completions() const { return pair_.active.requests_done(); }

 private:
  static void refill(DAT_PVOID self, DAT_EVD_HANDLE /*evd*/) {
    AgentFlood& flood = *static_cast<AgentFlood*>(self);
    flood.pair_.active.stream();
    flood.pair_.passive.stream();
    if (!flood.stopping_) dat_cno_modify_agent(flood.cno_, {self, refill});
  }

  support::Cno cno_;
  CheckedPair pair_;
  std::atomic<bool> stopping_ = false;
};

TEST_P(Fairness, ToConnectsWhileCompletionsFloodTheEventThread) {
  const AgentFlood flood(host, listener);
  connect_during_flood([&] { return flood.completions(); });
}

TEST_P(Fairness, ToConnectsWhileAConsumerPollsWithoutPause) {
  CheckedPair pair(host, host, 2);
  pair.connect(listener);
  std::atomic<bool> stopping = false;
  const support::Worker consumer([&] {
    while (!stopping) {
      pair.active.stream();
      pair.passive.stream();
    }
  });
  EXPECT_NO_THROW(connect_during_flood([&] { return pair.active.requests_done(); }));
  stopping = true;
}

// Keeps its request queue full of writes, each of which carries its own number.
CHILD_ROLE(floods_with_writes) {
  constexpr uint64_t kOutstanding = 64;
  const support::Host host(argument);
  const support::Side side(host, {.depth = kOutstanding});
  side.ep.connect(parent.hear<support::Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto target = parent.hear<DAT_RMR_TRIPLET>();
  for (uint64_t number = 0;; ++number) {
    if (number >= kOutstanding) side.requests.expect_completion(number - kOutstanding);
    const size_t offset = number % kOutstanding * sizeof number;
    side.buffer.set_word(offset, number);
    side.ep.write(side.buffer.local(offset, sizeof number), target, number);
  }
}

TEST_P(Fairness, ToConnectsWhileAPeerFloodsAConsumerThatMakesNoCall) {
  const support::Side side(host);
  const support::Child peer("floods_with_writes", adapter_name());
  peer.tell(listener.contact);
  side.ep.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.tell(side.buffer.remote(0, sizeof(uint64_t)));
  connect_during_flood([&] { return side.buffer.word(0); });
}

}  // namespace
}  // namespace reliability
