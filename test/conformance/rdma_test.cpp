// RDMA writes and reads.
#include <sched.h>

#include <array>

#include "test/conformance/sizes.h"
#include "test/support/adapter_test.h"
#include "test/support/remote_peer.h"

namespace support {
namespace {

ADAPTER_SUITE(Rdma, PairTest);

TEST_P(Rdma, CompletesAtTheInitiatorAlone) {
  passive.ep.receive(passive.buffer.local(), 9);
  active.ep.write(active.buffer.local(0, 100), passive.buffer.remote(), 1);
  active.ep.read(active.buffer.local(0, 200), passive.buffer.remote(0, 200), 2);
  const auto written = active.requests.expect_completion(1);
  EXPECT_EQ(written.ep_handle, active.ep.get());
  EXPECT_EQ(written.operation, DAT_DTO_RDMA_WRITE);
  EXPECT_EQ(written.transfered_length, 100U);
  const auto read = active.requests.expect_completion(2);
  EXPECT_EQ(read.operation, DAT_DTO_RDMA_READ);
  EXPECT_EQ(read.transfered_length, 200U);
  passive.receives.expect_quiet();
  EXPECT_FALSE(passive.requests.dequeue());
}

TEST_P(Rdma, OfEverySizeHasLandedOnCompletionAndTouchesNothingElse) {
  const Buffer source(zone, kLargestTransfer + 8);
  const Buffer target(zone, kLargestTransfer + 8);
  const Buffer copy(zone, kLargestTransfer + 8);
  for (const size_t size : kTransferSizes) {
    source.fill(size, 1, size);
    active.ep.write(source.local(1, size), target.remote(3, size), 1);
    expect_landed(active, 1, target.remote());
    EXPECT_TRUE(target.holds(size, 3, size)) << size;
    EXPECT_TRUE(target.is_zero(0, 3) && target.is_zero(3 + size, 5)) << size;

    passive.ep.read(copy.local(5, size), target.remote(3, size), 2);
    passive.requests.expect_completion(2);
    EXPECT_TRUE(copy.holds(size, 5, size)) << size;
    EXPECT_TRUE(copy.is_zero(0, 5) && copy.is_zero(5 + size, 3)) << size;
  }
}

TEST_P(Rdma, ReachesAProcessThatMakesNoCall) {
  const RemotePeer peer(adapter_name());
  const Side side(host, {.buffer_size = kLargestTransfer});
  peer.connect_from(side);
  for (const size_t size : kTransferSizes) {
    side.buffer.fill(size, 0, size);
    side.ep.write(side.buffer.local(0, size), peer.remote(0, size), 1);
    expect_landed(side, 1, peer.remote(0, size));
    EXPECT_TRUE(peer.holds(size, 0, size)) << size;

    peer.fill(size + 1, 0, size);
    side.ep.read(side.buffer.local(0, size), peer.remote(0, size), 2);
    side.requests.expect_completion(2);
    EXPECT_TRUE(side.buffer.holds(size + 1, 0, size)) << size;
  }
}

TEST_P(Rdma, GathersAndScatters) {
  for (const size_t unit : {3, 1000, 50'000}) {
    const Buffer local(zone, 6 * unit);
    const Buffer remote(zone, 3 * unit);
    local.fill(1, 4 * unit, 2 * unit);
    local.fill(2, 0, unit);
    std::vector segments{local.local(4 * unit, 2 * unit), local.local(0, 0), local.local(0, 1),
                         local.local(1, unit - 1)};
    if (ia.limits().max_iov_segments_per_rdma_write == 3)
      segments = {segments[0], segments[1], local.local(0, unit)};
    const DAT_RMR_TRIPLET range = remote.remote();
    MUST(dat_ep_post_rdma_write(active.ep, segments.size(), segments.data(), cookie(1), &range, {}));
    expect_landed(active, 1, range);
    EXPECT_TRUE(remote.holds(1, 0, 2 * unit) && remote.holds(2, 2 * unit, unit)) << unit;

    if (ia.limits().max_iov_segments_per_rdma_read < 3) continue;
    local.clear();
    MUST(dat_ep_post_rdma_read(active.ep, segments.size(), segments.data(), cookie(2), &range, {}));
    active.requests.expect_completion(2);
    EXPECT_TRUE(local.holds(1, 4 * unit, 2 * unit) && local.holds(2, 0, unit)) << unit;
    EXPECT_TRUE(local.is_zero(unit, 3 * unit)) << unit;
  }
}

TEST_P(Rdma, MayBeEmpty) {
  const DAT_RMR_TRIPLET nothing = passive.buffer.remote(0, 0);
  MUST(dat_ep_post_rdma_write(active.ep, 0, nullptr, cookie(1), &nothing, {}));
  MUST(dat_ep_post_rdma_read(active.ep, 0, nullptr, cookie(2), &nothing, {}));
  for (const uint64_t posted : {1, 2})
    EXPECT_EQ(active.requests.expect_completion(posted).transfered_length, 0U);
}

TEST_P(Rdma, AWriteLandsBeforeALaterSendOrRead) {
  const Buffer source(zone, kLargestTransfer);
  const Buffer target(zone, kLargestTransfer);
  source.fill(1);
  passive.ep.receive(passive.buffer.local(), 1);
  active.ep.write(source.local(), target.remote(), 2, DAT_COMPLETION_SUPPRESS_FLAG);
  active.ep.send(active.buffer.local(0, 8), 3, DAT_COMPLETION_SUPPRESS_FLAG);
  passive.receives.expect_completion(1);
  EXPECT_TRUE(target.holds(1));

  active.buffer.fill(2, 0, 64);
  active.ep.write(active.buffer.local(0, 64), target.remote(), 4, DAT_COMPLETION_SUPPRESS_FLAG);
  active.ep.read(active.buffer.local(64, 64), target.remote(0, 64), 5);
  active.requests.expect_completion(5);
  EXPECT_TRUE(active.buffer.holds(2, 64, 64));
}

TEST_P(Rdma, AWriteDoesNotOvertakeASendThatWaits) {
  SKIP_UNLESS(ia.makes_sends_wait());
  active.buffer.fill(1);
  active.ep.send(active.buffer.local(0, 8), 1);
  active.ep.write(active.buffer.local(0, 64), passive.buffer.remote(1024, 64), 2);
  active.requests.expect_quiet();
  EXPECT_TRUE(passive.buffer.is_zero());
  passive.ep.receive(passive.buffer.local(0, 8), 3);
  active.requests.expect_completion(1);
  active.requests.expect_completion(2);
}

TEST_P(Rdma, AFenceHoldsAWriteUntilEarlierReadsAreDone) {
  const Buffer copy(zone, 256 << 10);
  const Buffer target(zone, copy.size());
  target.fill(1);
  active.ep.read(copy.local(), target.remote(), 1);
  active.ep.write(active.buffer.local(), target.remote(copy.size() - active.buffer.size()), 2,
                  DAT_COMPLETION_BARRIER_FENCE_FLAG);
  active.requests.expect_completion(1);
  active.requests.expect_completion(2);
  EXPECT_TRUE(copy.holds(1));
}

// Small requests are otherwise copied during the post, before the read has landed.
TEST_P(Rdma, AFencedRequestCarriesWhatAnEarlierReadFetched) {
  const Buffer source(zone, 256);
  const Buffer target(zone, source.size());
  for (const size_t size : {8, 24, 64, 200}) {
    source.fill(size);
    active.buffer.clear();
    passive.ep.receive(passive.buffer.local(), 1);
    active.ep.read(active.buffer.local(0, size), source.remote(), 1);
    active.ep.send(active.buffer.local(0, size), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    active.ep.read(active.buffer.local(1024, size), source.remote(), 3);
    active.ep.write(active.buffer.local(1024, size), target.remote(), 4, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    for (uint64_t i = 1; i <= 4; ++i) active.requests.expect_completion(i);
    passive.receives.expect_completion(1);
    EXPECT_TRUE(passive.buffer.holds(size, 0, size)) << size;
    EXPECT_TRUE(eventually([&] { return target.byte(size - 1) == source.byte(size - 1); })) << size;
    EXPECT_TRUE(target.holds(size, 0, size)) << size;
  }
}

TEST_P(Rdma, ReadsBeyondEitherSidesLimitAreQueued) {
  DAT_EP_ATTR eager = endpoint_attributes(ia, 64);
  DAT_EP_ATTR modest = endpoint_attributes(ia);
  eager.max_rdma_read_out = std::min(16, ia.limits().max_rdma_read_per_ep_out);
  modest.max_rdma_read_in = 2;
  const Side reader(host, {.buffer_size = 63 * 8192, .attributes = &eager});
  const Side owner(host, {.buffer_size = 8192, .attributes = &modest});
  connect(reader, owner);
  owner.buffer.fill(1);
  for (uint64_t i = 0; i < 63; ++i)
    reader.ep.read(reader.buffer.local(i * 8192, 8192), owner.buffer.remote(), i);
  for (uint64_t i = 0; i < 63; ++i) {
    reader.requests.expect_completion(i);
    EXPECT_TRUE(reader.buffer.holds(1, i * 8192, 8192));
  }
}

// Spins, so as to see the byte as early as an MPI stack would.
bool byte_appears(const Memory& memory, size_t offset) {
  const auto start = Clock::now();
  for (unsigned spins = 1; memory.byte(offset) == 0; ++spins) {
    if (spins % 1024 != 0) continue;
    if (microseconds_since(start) > event_timeout()) return false;
    sched_yield();
  }
  return true;
}

// Watches each byte of the last word in turn, and clears the slot as soon as that byte appears.
CHILD_ROLE(watches_the_last_word) {
  const Host host(argument);
  const Side side(host, {.buffer_size = kLargestTransfer});
  const Listener listener(host.ia);
  parent.tell(listener.contact);
  parent.tell(side.buffer.remote());
  side.ep.accept(listener.evd.expect_request());
  for (unsigned round = 0;; ++round) {
    const auto size = parent.hear<size_t>();
    if (size == 0) break;
    side.ep.show_order_to_sanitizer();
    parent.tell(true);
    ASSERT_TRUE(byte_appears(side.buffer, size - 1 - round % 8));
    const uint64_t last_word = side.buffer.word(size - 8);
    side.buffer.set_word(size - 8, 0);
    EXPECT_TRUE(side.buffer.holds(round, 0, size - 8)) << "the end overtook the rest of " << size;
    EXPECT_EQ(last_word, parent.hear<uint64_t>()) << "the end of " << size << " was torn";
    EXPECT_EQ(side.buffer.word(size - 8), 0U) << "the end of " << size << " was written twice";
    std::memset(side.buffer.data(), 0, size);
  }
}

TEST_P(Rdma, TheLastWordOfAWriteLandsLastWholeAndOnce) {
  SKIP_UNLESS(ia.supports("DAT_IB_DATA_IN_ORDER"));
  Child watcher("watches_the_last_word", adapter_name());
  const Side side(host, {.buffer_size = kLargestTransfer});
  side.ep.connect(watcher.hear<Contact>());
  const auto slot = watcher.hear<DAT_RMR_TRIPLET>();
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  constexpr std::array<size_t, 7> kSizes{8, 24, 200, 4096, 12'008, 70'000, 500'000};
  for (unsigned round = 0; round < static_cast<unsigned>(scaled(56, 5600)); ++round) {
    const size_t size = kSizes[round % kSizes.size()];
    side.buffer.fill(round, 0, size);
    watcher.tell(size);
    watcher.hear<bool>();
    side.ep.write(side.buffer.local(0, size), slot, round);
    side.requests.expect_completion(round);
    watcher.tell(side.buffer.word(size - 8));
  }
  watcher.tell(size_t{0});
  EXPECT_EQ(watcher.wait(), 0);
}

TEST_P(Rdma, RefusesBadArguments) {
  DAT_LMR_TRIPLET local = active.buffer.local();
  const DAT_RMR_TRIPLET remote = passive.buffer.remote();
  const Side fresh(host);
  for (const auto post : {dat_ep_post_rdma_write, dat_ep_post_rdma_read}) {
    EXPECT_REFUSED(post(active.ep, -1, &local, {}, &remote, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
    EXPECT_REFUSED(post(active.ep, 1, nullptr, {}, &remote, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    EXPECT_REFUSED(post(active.ep, 1, &local, {}, nullptr, {}), DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
    EXPECT_REFUSED(post(fresh.ep, 1, &local, {}, &remote, {}), DAT_INVALID_STATE,
                   DAT_INVALID_STATE_EP_UNCONNECTED);
  }
}

// Tries a write and a read of 64 bytes, each on a connection of its own, as both must break it.
void expect_no_access(const Host& host, const Buffer& target, DAT_RMR_TRIPLET range, Where where = Where()) {
  target.fill(1);
  for (const bool reading : {false, true}) {
    const Pair pair(host);
    const Side& side = pair.active;
    if (reading) side.ep.read(side.buffer.local(0, 64), range, 1);
    if (!reading) side.ep.write(side.buffer.local(0, 64), range, 1);
    expect_access_error(side, 1, where);
    pair.passive.connection.expect_closing(where);
    EXPECT_TRUE(side.buffer.is_zero() && target.holds(1)) << "line " << where.line;
  }
}

TEST_P(Rdma, StaysWithinTheRegion) {
  const Buffer whole(zone, 4096, DAT_MEM_PRIV_NONE_FLAG);
  const Region part(zone, whole.data() + 1024, 1024);
  DAT_RMR_TRIPLET range = part.remote(1024 - 63, 64);
  expect_no_access(host, whole, range);
  range.virtual_address = part.remote().virtual_address - 1;
  expect_no_access(host, whole, range);
}

TEST_P(Rdma, NeedsTheKeyTheRightAndTheZone) {
  DAT_RMR_TRIPLET guessed = passive.buffer.remote(0, 64);
  guessed.rmr_context ^= 0x10;
  expect_no_access(host, passive.buffer, guessed);

  // On iWARP, memory that a read can fill is open to remote writes too.
  const Buffer closed(zone, 64,
                      ia.is_iwarp() ? DAT_MEM_PRIV_LOCAL_READ_FLAG
                                    : DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  expect_no_access(host, closed, {closed.local().virtual_address, 64, closed.local().lmr_context});

  const Zone other(ia);
  const Buffer foreign(other, 64);
  expect_no_access(host, foreign, foreign.remote());
}

TEST_P(Rdma, TheRightToReadIsNoRightToWrite) {
  const Buffer readable(zone, 64, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG);
  active.ep.write(active.buffer.local(0, 64), readable.remote(), 1);
  expect_access_error(active, 1);
}

TEST_P(Rdma, AReadIntoMemoryThatIsNotWritableFails) {
  const Buffer constant(zone, 4096, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  passive.buffer.fill(1);
  active.ep.read(constant.local(), passive.buffer.remote(), 1);
  active.requests.expect_completion(1, DAT_DTO_ERR_LOCAL_PROTECTION);
  EXPECT_TRUE(constant.is_zero());
}

}  // namespace
}  // namespace support
