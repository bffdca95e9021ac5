// Freeing objects while they are busy, and what an adapter leaves behind.
#include <unistd.h>

#include <csignal>
#include <functional>
#include <memory>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace support {
namespace {

ADAPTER_SUITE(Footprint, AdapterTest);
ADAPTER_SUITE(Freeing, HostTest);

// Libraries below ours may keep a device open from their first use on, so counts start after one.
void use_once(const std::string& name) {
  const Host host(name);
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

// In a process of its own, whose threads are all accounted for.
CHILD_ROLE(counts_threads) {
  const auto becomes = [](size_t count) { return eventually([=] { return thread_count() == count; }); };
  // A sanitizer starts a thread of its own along with the first.
  pid_t first_thread = 0;
  Worker([&] { first_thread = gettid(); }).join();
  ASSERT_TRUE(eventually([&] { return tgkill(getpid(), first_thread, 0) != 0; }));
  const size_t own = thread_count();
  {
    const Host first(argument);
    const Host second(argument);
    const Host third(argument);
    const Cno cno(third.ia);
    const Pair across(first, second);
    const Pair within(third, {.cno = cno});
    transfer(across.active, across.passive);
    transfer(within.active, within.passive);
    EXPECT_TRUE(becomes(own + 1)) << thread_count() - own << " threads";
  }
  EXPECT_TRUE(becomes(own));
}

TEST_P(Footprint, ThreeAdaptersCostOneThreadAndClosingThemLeavesNone) {
  EXPECT_EQ(Child("counts_threads", adapter_name()).wait(), 0);
}

TEST_P(Footprint, EverythingIsReallyFreedWithCompletionsUnread) {
  use_once(adapter_name());
  const size_t descriptors = descriptor_count();
  Host host(adapter_name());
  Pair pair(host);
  for (uint64_t i = 0; i < 8; ++i) pair.passive.ep.receive(pair.passive.buffer.local(), i);
  for (uint64_t i = 0; i < 4; ++i) pair.active.ep.send(pair.active.buffer.local(0, 8), i);
  pair.active.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);

  for (Side* side : {&pair.active, &pair.passive}) {
    MUST(dat_ep_free(side->ep));
    MUST(dat_lmr_free(side->buffer));
    for (const Evd* evd : {&side->receives, &side->requests, &side->connection}) MUST(dat_evd_free(*evd));
  }
  MUST(dat_pz_free(host.zone));
  MUST(dat_ia_close(host.ia, DAT_CLOSE_GRACEFUL_FLAG));
  EXPECT_EQ(descriptor_count(), descriptors);
}

// Runs the cycle until caches are warm, then expects no growth from running it as often again.
void expect_no_growth(int rounds, const std::function<void()>& cycle) {
  for (int i = 0; i < rounds; ++i) cycle();
  const size_t descriptors = descriptor_count();
  const size_t heap = heap_bytes();
  for (int i = 0; i < rounds; ++i) cycle();
  EXPECT_TRUE(eventually([&] { return descriptor_count() <= descriptors; }));
  // Handle slots are reused late, so each cycle may still take a few hundred bytes of new ones.
  EXPECT_LT(heap_bytes(), heap + 65536 + rounds * 1024);
}

TEST_P(Footprint, AbruptClosesInMidFlightLeaveNothing) {
  expect_no_growth(scaled(10, 500), [] {
    Host host(adapter_name());
    const Pair pair(host);
    const Listener listener(host.ia);
    const Side asking(host);
    asking.ep.connect(listener.contact, {}, event_timeout());
    pair.passive.ep.receive(pair.passive.buffer.local(), 1);
    pair.active.ep.send(pair.active.buffer.local(), 2);
    host.ia.free();
  });
}

TEST_P(Footprint, ConnectionsThatComeAndGoLeaveNothing) {
  const Host host(adapter_name());
  expect_no_growth(scaled(20, 2000), [&] {
    const Pair pair(host);
    transfer(pair.active, pair.passive);
    disconnect(pair.active, pair.passive);
  });
}

// Frees the endpoint, and then at once all that its events could still name.
void free_at_once(Side& side, Where where = Where()) {
  side.ep.free(where);
  for (Evd* evd : {&side.receives, &side.requests, &side.connection}) evd->free(where);
  side.buffer.free(where);
}

TEST_P(Freeing, AConnectedEndpointGivesThePeerOneEvent) {
  Pair pair(host);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  free_at_once(pair.active);
  pair.passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  pair.passive.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
  pair.passive.connection.expect_quiet();
}

// The free walks the EVD in batches, and the dequeues come between them.
TEST_P(Freeing, AnEndpointWithManyUnreadCompletionsDisturbsNoOtherEvent) {
  constexpr DAT_COUNT kEach = 1000;
  const Evd shared(ia, DAT_EVD_DTO_FLAG, 2 * kEach);
  const DAT_EP_ATTR attributes = endpoint_attributes(ia, kEach);
  const Side peer(host);
  const Listener silent(ia);
  std::array ends{Endpoint(zone, shared, peer.requests, peer.connection, &attributes),
                  Endpoint(zone, shared, peer.requests, peer.connection, &attributes)};
  for (const Endpoint& end : ends) {
    end.connect(silent.contact);
    end.disconnect();
  }
  for (int i = 0; i < 2 * kEach; ++i) ends[i % 2].receive(peer.buffer.local(), i);

  const Worker freeing([&] { ends[0].free(); });
  for (int i = 0; i < 2 * kEach; ++i) shared.expect_completion(i, DAT_DTO_ERR_FLUSHED);
  EXPECT_FALSE(shared.dequeue());
}

TEST_P(Freeing, AnEndpointIsSafeAtEveryStageOfItsLife) {
  constexpr int kStages = 5;
  for (int round = 0; round < scaled(15, 1000); ++round) {
    const int stage = round % kStages;
    const Listener listener(ia);
    Side client(host);
    Side server(host);
    client.ep.receive(client.buffer.local(), 1);
    client.ep.connect(listener.contact, {}, event_timeout());
    if (stage >= 1) server.ep.accept(listener.evd.expect_request());
    if (stage >= 2) server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    if (stage >= 3) server.ep.send(server.buffer.local(), 2);
    if (stage >= 4) server.ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    free_at_once(round % 2 == 0 ? client : server);
    free_at_once(round % 2 == 0 ? server : client);
  }
  MUST(dat_pz_free(zone));
}

TEST_P(Freeing, AnEvdIsSafeWhileItsCompletionsArrive) {
  constexpr uint64_t kMessages = 64;
  const Host other(adapter_name());
  for (int round = 0; round < scaled(6, 500); ++round) {
    const Cno cno(ia);  // Keeps the event thread at work on the EVD.
    const Side sender(other, {.depth = kMessages});
    Side receiver(host, {.depth = kMessages, .cno = cno});
    connect(sender, receiver);
    for (uint64_t i = 0; i < kMessages; ++i) receiver.ep.receive(receiver.buffer.local(), i);
    for (uint64_t i = 0; i < kMessages; ++i) {
      sender.ep.send(sender.buffer.local(), i);
      if (i == round * 11 % kMessages) free_at_once(receiver);
    }
    for (uint64_t i = 0; i < kMessages; ++i) {
      ASSERT_EQ(sender.requests.next().event_data.dto_completion_event_data.user_cookie.as_64, i);
    }
    sender.connection.expect_closing();
  }
}

TEST_P(Freeing, OneEndpointCostsItsNeighbourOnTheEvdNothing) {
  constexpr uint64_t kLeaving = 100;
  const Pair staying(host);
  const Side& shared = staying.passive;
  Endpoint leaving(zone, shared.receives, shared.requests, shared.connection);
  const Side client(host);
  const Listener listener(ia);
  client.ep.connect(listener.contact);
  leaving.accept(listener.evd.expect_request());
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  for (uint64_t i = 0; i < 8; ++i) {
    shared.ep.receive(shared.buffer.local(0, 8), i);
    leaving.receive(shared.buffer.local(8, 8), kLeaving + i);
    staying.active.ep.send(staying.active.buffer.local(0, 8), i);
    if (i < 4) client.ep.send(client.buffer.local(0, 8), i);
  }
  DAT_EP_HANDLE gone = leaving.free();

  uint64_t next_of_leaving = kLeaving;
  for (uint64_t next = 0; next < 8;) {
    const auto done = shared.receives.expect(DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
    if (done.ep_handle == gone) {
      EXPECT_EQ(done.user_cookie.as_64, next_of_leaving++);
      continue;
    }
    EXPECT_EQ(done.ep_handle, shared.ep.get());
    EXPECT_EQ(done.status, DAT_DTO_SUCCESS);
    EXPECT_EQ(done.user_cookie.as_64, next++);
  }
}

TEST_P(Freeing, AnEndpointLeavesItsFlushesReadable) {
  Pair pair(host);
  for (uint64_t i = 0; i < 4; ++i) pair.active.ep.receive(pair.active.buffer.local(), i);
  pair.active.ep.disconnect();
  pair.active.ep.free();
  for (uint64_t i = 0; i < 4; ++i) pair.active.receives.expect_completion(i, DAT_DTO_ERR_FLUSHED);
}

TEST_P(Freeing, AndCreatingAreSafeFromSeveralThreads) {
  const auto churn = [this] {
    for (int i = 0; i < scaled(5, 300); ++i) {
      const Pair pair(host);
      transfer(pair.active, pair.passive);
    }
  };
  std::vector<std::unique_ptr<Worker>> workers(3);
  for (auto& worker : workers) worker = std::make_unique<Worker>(churn);
  workers.clear();
  MUST(dat_pz_free(zone));
}

}  // namespace
}  // namespace support
