// Remote memory regions: windows onto part of an LMR, with a key that can be revoked.
#include <algorithm>
#include <array>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/rounds.h"

namespace support {
namespace {

constexpr size_t kOffset = 1024;
constexpr DAT_SEG_LENGTH kLength = 512;
constexpr auto kRemoteAccess =
    DAT_MEM_PRIV_FLAGS(+DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

enum class Scope { Zone, Endpoint };

// The passive side binds a window over memory that is otherwise closed to peers.
class Windows : public PairTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS(ia.limits().max_rmrs > 0);
    active.buffer.fill(1);
  }

  Handle create(Scope scope) const {
    Handle window(dat_rmr_free);
    if (scope == Scope::Zone) MUST(dat_rmr_create(zone, window.out()));
    if (scope == Scope::Endpoint) MUST(dat_rmr_create_for_ep(zone, window.out()));
    return window;
  }

  DAT_RETURN post_bind(DAT_RMR_HANDLE window, const Side& side, DAT_LMR_TRIPLET range,
                       DAT_MEM_PRIV_FLAGS privileges = kRemoteAccess, DAT_COMPLETION_FLAGS flags = {}) {
    return dat_rmr_bind(window, target, &range, privileges, DAT_VA_TYPE_VA, side.ep, cookie(77), flags, &key);
  }

  static void expect_bind_event(DAT_RMR_HANDLE window, const Side& side, DAT_DTO_COMPLETION_STATUS status) {
    const auto done =
        side.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT).event_data.rmr_completion_event_data;
    EXPECT_EQ(done.rmr_handle, window);
    EXPECT_EQ(done.user_cookie.as_64, 77U);
    ASSERT_EQ(done.status, status);
  }

  DAT_RMR_TRIPLET bind(DAT_RMR_HANDLE window, const Side& side, DAT_MEM_PRIV_FLAGS privileges = kRemoteAccess,
                       DAT_SEG_LENGTH length = kLength) {
    const DAT_LMR_TRIPLET range = target.local(kOffset, length);
    must("dat_rmr_bind", post_bind(window, side, range, privileges));
    expect_bind_event(window, side, DAT_RMR_BIND_SUCCESS);
    return {range.virtual_address, length, key};
  }

  void expect_writable(const Side& initiator, DAT_RMR_TRIPLET window) const {
    target.clear();
    initiator.ep.write(active.buffer.local(0, kLength), window, 1);
    initiator.requests.expect_completion(1);
    EXPECT_TRUE(target.holds(1, kOffset, kLength));
  }

  void expect_closed(const Side& initiator, DAT_RMR_TRIPLET window) const {
    target.clear();
    initiator.ep.write(active.buffer.local(0, kLength), window, 2);
    expect_access_error(initiator, 2);
    EXPECT_TRUE(target.is_zero());
  }

  Buffer target{zone, 4096, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG};
  DAT_RMR_CONTEXT key = 0;
};
ON_EVERY_ADAPTER(Windows);

TEST_P(Windows, OpenTheirRangeToWritesAndReads) {
  for (const Scope scope : {Scope::Zone, Scope::Endpoint}) {
    const Handle window = create(scope);
    const DAT_RMR_TRIPLET range = bind(window, passive);
    expect_writable(active, range);
    target.fill(2, kOffset, kLength);
    active.ep.read(active.buffer.local(2048, kLength), range, 3);
    active.requests.expect_completion(3);
    EXPECT_TRUE(active.buffer.holds(2, 2048, kLength));
  }
}

TEST_P(Windows, QueryShowsTheBinding) {
  const Handle window = create(Scope::Zone);
  const DAT_RMR_TRIPLET range = bind(window, passive);
  DAT_RMR_PARAM parameters{};
  MUST(dat_rmr_query(window, DAT_RMR_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.pz_handle, zone.get());
  EXPECT_EQ(parameters.lmr_triplet.virtual_address, range.virtual_address);
  EXPECT_EQ(parameters.lmr_triplet.segment_length, kLength);
  EXPECT_EQ(parameters.mem_priv, kRemoteAccess);
  EXPECT_EQ(parameters.rmr_context, range.rmr_context);
  EXPECT_EQ(parameters.rmr_scope, DAT_RMR_SCOPE_PZ);
  MUST(dat_rmr_query(create(Scope::Endpoint), DAT_RMR_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.rmr_scope, DAT_RMR_SCOPE_EP);
  EXPECT_REFUSED(dat_rmr_query(window, DAT_RMR_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

TEST_P(Windows, RefuseAccessBeyondTheirRange) {
  if (ia.is_soft_roce()) GTEST_SKIP() << "soft-RoCE checks only the bounds of the region under a window";
  const Handle window = create(Scope::Zone);
  DAT_RMR_TRIPLET shifted = bind(window, passive);
  ++shifted.virtual_address;
  expect_closed(active, shifted);
}

TEST_P(Windows, RefuseAccessBeyondTheirRights) {
  const Handle window = create(Scope::Zone);
  expect_closed(active, bind(window, passive, DAT_MEM_PRIV_REMOTE_READ_FLAG));
}

TEST_P(Windows, ReboundRefuseTheOldKey) {
  for (const Scope scope : {Scope::Zone, Scope::Endpoint}) {
    const Pair pair(host);
    const Handle window = create(scope);
    const DAT_RMR_TRIPLET before = bind(window, pair.passive);
    const DAT_RMR_TRIPLET after = bind(window, pair.passive);
    EXPECT_NE(before.rmr_context, after.rmr_context);
    expect_writable(pair.active, after);
    expect_closed(pair.active, before);
  }
}

TEST_P(Windows, UnboundRefuseTheOldKeyAndReleaseTheRegion) {
  const std::array windows{create(Scope::Zone), create(Scope::Endpoint)};
  for (const Handle& window : windows) {
    const Pair pair(host);
    bind(window, pair.passive, kRemoteAccess, 0);  // Nothing to unbind yet.
    const DAT_RMR_TRIPLET range = bind(window, pair.passive);
    EXPECT_REFUSED(dat_lmr_free(target), DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE);
    bind(window, pair.passive, kRemoteAccess, 0);
    expect_closed(pair.active, range);
  }
  MUST(dat_lmr_free(target));
}

// The writes arrive on an endpoint that shares no EVD with the one that binds, so another thread lands them.
TEST_P(Windows, OnceTakenAwayLetNoWriteThatIsUnderWayLand) {
  enum class Way { Unbind, Rebind, Free };
  constexpr DAT_SEG_LENGTH kSize = 256 << 10;
  const Host other_host(adapter_name());
  const Buffer memory(zone, kSize, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  for (int round = 0; round < rounds(in_lab() ? 3 : 24); ++round) {
    const Pair writing(other_host, host, {.buffer_size = kSize});
    Handle window = create(Scope::Zone);
    const auto bind_to = [&](DAT_SEG_LENGTH length) {
      DAT_LMR_TRIPLET range = memory.local(0, length);
      MUST(dat_rmr_bind(window, static_cast<const Region&>(memory), &range, kRemoteAccess, DAT_VA_TYPE_VA,
                        passive.ep, cookie(77), {}, &key));
      expect_bind_event(window, passive, DAT_RMR_BIND_SUCCESS);
    };
    bind_to(kSize);
    const DAT_RMR_TRIPLET into{memory.local().virtual_address, kSize, key};
    const Side& writer = writing.active;
    writer.buffer.fill(1);
    Worker stream([&] {
      for (int i = 0; i < 3; ++i) writer.ep.write(writer.buffer.local(), into, 0);
      do writer.ep.write(writer.buffer.local(), into, 0);
      while (writer.requests.next().event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS);
    });
    EXPECT_TRUE(eventually([&] { return memory.word(kSize - 8) != 0; }));

    const auto way = static_cast<Way>(round % 3);
    if (way == Way::Free) {
      window.free();
    } else {
      bind_to(way == Way::Rebind ? kSize : 0);
    }
    memory.clear();
    stream.join();
    // Soft-RoCE checks each packet's key and then copies it, and no verb waits for a processor that is
    // between the two.
    const ptrdiff_t excused = ia.is_soft_roce() ? std::stoi(ia.attribute("DAT_IB_TRANSPORT_MTU")) : 0;
    const ptrdiff_t landed = kSize - std::count(memory.data(), memory.data() + kSize, 0);
    ASSERT_LE(landed, excused) << "round " << round;
  }
}

TEST_P(Windows, CanBeReboundBeforeTheBindHasCompleted) {
  for (const Scope scope : {Scope::Zone, Scope::Endpoint}) {
    const Handle window = create(scope);
    MUST(post_bind(window, passive, target.local(0, 8), kRemoteAccess, DAT_COMPLETION_SUPPRESS_FLAG));
    expect_writable(active, bind(window, passive));
  }
}

TEST_P(Windows, FreedRefuseTheOldKey) {
  for (const Scope scope : {Scope::Zone, Scope::Endpoint}) {
    const Pair pair(host);
    const Handle window = create(scope);
    const DAT_RMR_TRIPLET range = bind(window, pair.passive);
    MUST(dat_rmr_free(window));
    expect_closed(pair.active, range);
  }
}

TEST_P(Windows, OfAZoneServeAllItsEndpoints) {
  const Pair other(host);
  const Handle window = create(Scope::Zone);
  expect_writable(other.active, bind(window, passive));
}

TEST_P(Windows, OfAnEndpointServeNoOther) {
  const Pair other(host);
  const Handle window = create(Scope::Endpoint);
  expect_closed(other.active, bind(window, passive));
}

TEST_P(Windows, KeepTheirBindingIfAnotherEndpointRefusesTheNext) {
  const Pair full(host, {.depth = 1});
  full.passive.ep.write(full.passive.buffer.local(0, 8), full.active.buffer.remote(0, 8), 1);
  const Handle window = create(Scope::Endpoint);
  const DAT_RMR_TRIPLET range = bind(window, passive);
  EXPECT_REFUSED(post_bind(window, full.passive, target.local()), DAT_INSUFFICIENT_RESOURCES);
  expect_writable(active, range);
}

TEST_P(Windows, AreUsableOnceALaterSendArrives) {
  const Handle window = create(Scope::Zone);
  const DAT_LMR_TRIPLET range = target.local(kOffset, kLength);
  MUST(post_bind(window, passive, range, kRemoteAccess, DAT_COMPLETION_SUPPRESS_FLAG));
  transfer(passive, active);
  active.buffer.fill(1);
  expect_writable(active, {range.virtual_address, kLength, key});
}

TEST_P(Windows, AreRevokedByASendWithInvalidate) {
  const Handle window = create(Scope::Endpoint);
  const DAT_RMR_TRIPLET range = bind(window, passive);
  DAT_LMR_TRIPLET message = active.buffer.local(0, 32);
  EXPECT_REFUSED(dat_ep_post_send_with_invalidate(active.ep, 1, nullptr, {}, {}, DAT_TRUE, range.rmr_context),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  for (const DAT_BOOLEAN invalidate : {DAT_FALSE, DAT_TRUE}) {
    expect_writable(active, range);
    passive.ep.receive(passive.buffer.local(), 4);
    MUST(dat_ep_post_send_with_invalidate(active.ep, 1, &message, cookie(5), {}, invalidate,
                                          range.rmr_context));
    active.requests.expect_completion(5);
    const auto received = passive.receives.expect_completion(4);
    EXPECT_EQ(received.operation, invalidate ? DAT_DTO_RECEIVE_WITH_INVALIDATE : DAT_DTO_RECEIVE);
    EXPECT_TRUE(!invalidate || received.rmr_context == range.rmr_context);
    EXPECT_TRUE(passive.buffer.holds(1, 0, 32));
  }
  expect_closed(active, range);
}

TEST_P(Windows, RevokedByThePeerCanBeBoundAgain) {
  const Handle window = create(Scope::Endpoint);
  passive.ep.receive(passive.buffer.local(), 4);
  MUST(dat_ep_post_send_with_invalidate(active.ep, 0, nullptr, cookie(5), {}, DAT_TRUE,
                                        bind(window, passive).rmr_context));
  active.requests.expect_completion(5);
  passive.receives.expect_completion(4);
  expect_writable(active, bind(window, passive));
}

TEST_P(Windows, TakeTheDataOfARead) {
  const Handle window = create(Scope::Zone);
  const DAT_RMR_TRIPLET sink = bind(window, passive);
  const DAT_RMR_TRIPLET source = active.buffer.remote(0, kLength);
  MUST(dat_ep_post_rdma_read_to_rmr(passive.ep, &sink, cookie(6), &source, {}));
  EXPECT_EQ(passive.requests.expect_completion(6).transfered_length, kLength);
  EXPECT_TRUE(target.holds(1, kOffset, kLength));
  EXPECT_REFUSED(dat_ep_post_rdma_read_to_rmr(passive.ep, &sink, {}, nullptr, {}), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_ep_post_rdma_read_to_rmr(passive.ep, nullptr, {}, &source, {}), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG2);
}

TEST_P(Windows, BindOnADisconnectedEndpointIsFlushed) {
  const Handle window = create(Scope::Zone);
  disconnect(active, passive);
  MUST(post_bind(window, passive, target.local()));
  expect_bind_event(window, passive, DAT_RMR_BIND_FAILURE);
  MUST(dat_lmr_free(target));
}

TEST_P(Windows, BindRefusesBadArguments) {
  const Handle window = create(Scope::Zone);
  const Side unconnected(host);
  EXPECT_REFUSED(post_bind(window, unconnected, target.local()), DAT_INVALID_STATE);
  EXPECT_REFUSED(post_bind(window, passive, target.local(1, target.size())), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_rmr_bind(window, target, nullptr, kRemoteAccess, {}, passive.ep, {}, {}, &key),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);

  const Buffer constant(zone, 64, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  const DAT_LMR_TRIPLET range = constant.local();
  EXPECT_REFUSED(dat_rmr_bind(window, constant, &range, kRemoteAccess, {}, passive.ep, {}, {}, &key),
                 DAT_PRIVILEGES_VIOLATION);
  EXPECT_REFUSED(dat_rmr_bind(window, nullptr, &range, kRemoteAccess, {}, passive.ep, {}, {}, &key),
                 DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_LMR);
  EXPECT_REFUSED(dat_rmr_bind(window, constant, &range, kRemoteAccess, {}, nullptr, {}, {}, &key),
                 DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
  expect_writable(active, bind(window, passive));
}

TEST_P(Windows, BelongToOneZone) {
  const Zone other(ia);
  Handle window(dat_rmr_free);
  MUST(dat_rmr_create(other, window.out()));
  EXPECT_REFUSED(post_bind(window, passive, target.local()), DAT_PROTECTION_VIOLATION);
  EXPECT_REFUSED(dat_pz_free(other), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
  EXPECT_REFUSED(dat_rmr_create(other, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_rmr_create_for_ep(other, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

}  // namespace
}  // namespace support
