// While one thread is held inside a call to the device, which on hardware can take milliseconds, others go
// on.
#include "test/support/background_call.h"
#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

class HeldCalls : public VerbsTest {
 protected:
  // Runs `action` on another thread until some thread is inside `call`, and meanwhile uses `pair`.
  void expect_progress_during(const char* call, const Pair& pair, const std::function<void()>& action) const {
    SCOPED_TRACE(call);
    const EvdWaiter asleep(pair.active.receives);
    stand_in::hold_next(call);
    const Worker held(action);
    const stand_in::Hold hold;

    transfer(pair.active, pair.passive);
    pair.active.ep.receive(pair.active.buffer.local(), 1);
    pair.passive.ep.send(pair.passive.buffer.local(0, 8), 2);
    MUST(asleep.call.result());
    pair.passive.requests.expect_completion(2);
    pair.passive.receives.expect_quiet();

    const Pair elsewhere(other_host);
    transfer(elsewhere.active, elsewhere.passive);
  }

  const Host host{adapter_name()};
  const Host other_host{adapter_name()};
  const Pair bystanders{host};
};
ON_EVERY_ADAPTER(HeldCalls);

// The endpoint shares its EVDs, and so its lane, with the bystanders.
TEST_P(HeldCalls, MakingMovingAndDestroyingAQueuePairStallNoPostPollOrWait) {
  const Side& neighbour = bystanders.active;
  const Evd outcomes(host.ia, DAT_EVD_CONNECTION_FLAG);
  std::optional<Endpoint> endpoint;
  expect_progress_during("ibv_create_qp", bystanders, [&] {
    endpoint.emplace(host.zone, neighbour.receives, neighbour.requests, outcomes);
  });

  const Side client(host);
  const Listener listener(host.ia);
  client.ep.connect(listener.contact);
  DAT_CR_HANDLE request = listener.evd.expect_request();
  expect_progress_during("ibv_modify_qp", bystanders, [&] { endpoint->accept(request); });
  outcomes.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  expect_progress_during("ibv_modify_qp", bystanders, [&] { endpoint->disconnect(); });
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_progress_during("ibv_destroy_qp", bystanders, [&] { endpoint.reset(); });
}

TEST_P(HeldCalls, APostOrAPollHoldsUpOnlyItsOwnLane) {
  const Pair slow(host);
  expect_progress_during("ibv_post_send", bystanders, [&] {
    slow.active.ep.write(slow.active.buffer.local(), slow.passive.buffer.remote(), 1);
  });
  slow.active.requests.expect_completion(1);
  expect_progress_during("ibv_poll_cq", bystanders, [&] { slow.active.requests.dequeue(); });

  // The news of a disconnect waits for the lane that is held, and transfers in other lanes do not.
  stand_in::hold_next("ibv_poll_cq");
  const Worker poller([&] { slow.active.requests.dequeue(); });
  std::optional<Worker> disconnecting;
  {
    const stand_in::Hold hold;
    disconnecting.emplace([&] { slow.passive.ep.disconnect(); });
    slow.passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    transfer(bystanders.active, bystanders.passive);
  }
  slow.active.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace verbs_test
