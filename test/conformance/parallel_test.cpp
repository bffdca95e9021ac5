// Threads that share nothing do not wait for each other. Each test holds one thread inside a call, and would
// hang if the rest needed what that thread holds.
#include <memory>

#include "test/support/adapter_test.h"
#include "test/support/held_call.h"

namespace support {
namespace {

class Threads : public PairTest {
 protected:
  // A dequeue that has taken the completion of a send from `side`.
  static std::unique_ptr<HeldCall> hold_dequeue(const Evd& evd) {
    return std::make_unique<HeldCall>([&evd](void* event) {
      DAT_RETURN status = DAT_SUCCESS;
      eventually(
          [&] { return (status = dat_evd_dequeue(evd, static_cast<DAT_EVENT*>(event))) == DAT_SUCCESS; });
      return status;
    });
  }

  std::unique_ptr<HeldCall> hold_dequeue_of_active() const {
    passive.ep.receive(passive.buffer.local(), 1);
    active.ep.send(active.buffer.local(0, 8), 1);
    passive.receives.expect_completion(1);
    return hold_dequeue(active.requests);
  }

  std::unique_ptr<HeldCall> hold_control_call() const {
    return std::make_unique<HeldCall>([this](void* parameters) {
      return dat_pz_query(zone, DAT_PZ_FIELD_ALL, static_cast<DAT_PZ_PARAM*>(parameters));
    });
  }

  // With a receiver that is asleep when the message comes.
  static void post_poll_and_wait(const Side& from, const Side& to) {
    transfer(from, to);
    to.ep.receive(to.buffer.local(), 7);
    const EvdWaiter waiter(to.receives);
    from.ep.send(from.buffer.local(0, 8), 7);
    MUST(waiter.call.result());
    from.requests.expect_completion(7);
    EXPECT_FALSE(from.requests.dequeue());
  }
};
ON_EVERY_ADAPTER(Threads);

TEST_P(Threads, TransferBesideAHeldDequeue) {
  const Pair other(host);
  const auto held = hold_dequeue_of_active();
  post_poll_and_wait(other.active, other.passive);
  MUST(held->release());
}

TEST_P(Threads, ConnectBesideAHeldDequeue) {
  const auto held = hold_dequeue_of_active();
  const Pair other(host);
  // The news of this waits for the lane that is held, and transfers in other lanes do not.
  const Worker disconnecting([this] { passive.ep.disconnect(); });
  passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  post_poll_and_wait(other.active, other.passive);
  MUST(held->release());
  active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// So many calls leave the lane's lock biased to the thread that made them.
TEST_P(Threads, FollowOneThatHasPolledForLong) {
  const auto poll_for_long = [this] {
    DAT_EVENT none{};
    for (int i = 0; i <= 1 << 16; ++i) ASSERT_NE(dat_evd_dequeue(active.receives, &none), DAT_SUCCESS);
  };
  poll_for_long();
  Worker([&] { post_poll_and_wait(passive, active); }).join();
  poll_for_long();
  passive.ep.disconnect();
  active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Threads, TransferBesideAHeldControlCall) {
  const Cno cno(ia);
  const Pair notified(host, {.cno = cno});
  const auto held = hold_control_call();
  post_poll_and_wait(active, passive);

  notified.passive.ep.receive(notified.passive.buffer.local(), 1);
  notified.active.ep.send(notified.active.buffer.local(0, 8), 1, DAT_COMPLETION_SUPPRESS_FLAG);
  EXPECT_EQ(cno.wait(), notified.passive.receives.get());
  MUST(held->release());
}

TEST_P(Threads, ConnectOnAnotherAdapterBesideAHeldControlCall) {
  const Host elsewhere(adapter_name());
  const Listener listener(ia);
  const Side caller(elsewhere);
  const Side called(host);
  const auto held = hold_control_call();
  // Hands the event thread work for the adapter that is held.
  caller.ep.connect(listener.contact);
  const Pair other(elsewhere);
  transfer(other.active, other.passive);
  MUST(held->release());
  complete_connection(caller, listener.evd, called);
}

TEST_P(Threads, ShareNothingThroughAConnectionEvdOrAFreedEndpoint) {
  const Evd connections(ia, DAT_EVD_CONNECTION_FLAG);
  const Evd first(ia, DAT_EVD_DTO_FLAG);
  const Evd second(ia, static_cast<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG));
  Endpoint(zone, first, second, connections).free();
  const Endpoint on_first(zone, first, first, connections);
  const Endpoint on_second(zone, second, second, connections);

  second.post_software_event(1);
  const auto held = hold_dequeue(second);
  on_first.receive(active.buffer.local(), 1);
  EXPECT_FALSE(first.dequeue());
  EXPECT_FALSE(connections.dequeue());
  MUST(held->release());
}

}  // namespace
}  // namespace support
