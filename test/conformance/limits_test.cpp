// Every limit that dat_ia_query reports is usable. Counts and sizes stop at a budget for memory and time,
// which DAT_TEST_FULL raises.
#include <algorithm>
#include <functional>

#include "test/support/adapter_test.h"
#include "test/support/process.h"

namespace support {
namespace {

class Limits : public HostTest {
 protected:
  Limits() { raise_descriptor_limit(); }

  // Holds that many objects at once.
  static void create_many(DAT_COUNT limit, DAT_COUNT already, Handle::Free free_function,
                          const std::function<void(DAT_HANDLE*)>& create) {
    const int count = std::min(limit - already, scaled(300, 10'000));
    std::vector<Handle> objects;
    objects.reserve(count);
    for (int i = 0; i < count; ++i) create(objects.emplace_back(free_function).out());
  }

  static size_t affordable(size_t size) { return std::min<size_t>(size, scaled(8 << 20, 1 << 30)); }

  // Segments of one byte each, which together cover the start of the buffer.
  static std::vector<DAT_LMR_TRIPLET> single_bytes(const Buffer& buffer, DAT_COUNT count) {
    std::vector<DAT_LMR_TRIPLET> segments(count);
    for (int i = 0; i < count; ++i) segments[i] = buffer.local(i, 1);
    return segments;
  }

  const DAT_IA_ATTR& limits = ia.limits();
  DAT_EP_ATTR attributes = endpoint_attributes(ia, 1);
};
ON_EVERY_ADAPTER(Limits);

TEST_P(Limits, Zones) {
  create_many(limits.max_pzs, 1, dat_pz_free, [this](DAT_HANDLE* pz) { MUST(dat_pz_create(ia, pz)); });
}

TEST_P(Limits, Evds) {
  create_many(limits.max_evds, 1, dat_evd_free,
              [this](DAT_HANDLE* evd) { MUST(dat_evd_create(ia, 1, nullptr, DAT_EVD_DTO_FLAG, evd)); });
}

TEST_P(Limits, Endpoints) {
  const Side side(host);
  create_many(limits.max_eps, 1, dat_ep_free, [&](DAT_HANDLE* ep) {
    MUST(dat_ep_create(ia, zone, side.receives, side.requests, side.connection, &attributes, ep));
  });
}

TEST_P(Limits, Regions) {
  const Memory page(4096);
  create_many(limits.max_lmrs, 0, dat_lmr_free,
              [&](DAT_HANDLE* lmr) { *lmr = Region(zone, page.data(), page.size()).release(); });
}

TEST_P(Limits, Windows) {
  SKIP_UNLESS(limits.max_rmrs > 0);
  create_many(limits.max_rmrs, 0, dat_rmr_free, [this](DAT_HANDLE* rmr) { MUST(dat_rmr_create(zone, rmr)); });
}

TEST_P(Limits, SharedQueues) {
  SKIP_UNLESS(ia.provider().srq_supported);
  DAT_SRQ_ATTR queue{1, 1, DAT_SRQ_LW_DEFAULT};
  create_many(limits.max_srqs, 0, dat_srq_free,
              [&](DAT_HANDLE* srq) { MUST(dat_srq_create(ia, zone, &queue, srq)); });
}

TEST_P(Limits, BuffersAndEndpointsOfASharedQueue) {
  SKIP_UNLESS(ia.provider().srq_supported);
  DAT_SRQ_ATTR queue{limits.max_recv_per_srq, 1, DAT_SRQ_LW_DEFAULT};
  Handle srq(dat_srq_free);
  MUST(dat_srq_create(ia, zone, &queue, srq.out()));
  const Side side(host, {.srq = srq});
  DAT_LMR_TRIPLET segment = side.buffer.local();
  for (int i = std::min(queue.max_recv_dtos, scaled(70'000, INT32_MAX)); i > 0; --i) {
    MUST(dat_srq_post_recv(srq, 1, &segment, {}));
  }
  create_many(limits.max_ep_per_srq, 1, dat_ep_free, [&](DAT_HANDLE* ep) {
    MUST(dat_ep_create_with_srq(ia, zone, side.receives, side.requests, side.connection, srq, &attributes,
                                ep));
  });
}

TEST_P(Limits, EvdLength) {
  const Evd evd(ia, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG, limits.max_evd_qlen);
  const int count = std::min(limits.max_evd_qlen, scaled(70'000, INT32_MAX));
  for (int i = 0; i < count; ++i) evd.post_software_event(i);
  evd.expect_software_event(0);
  DAT_EVD_HANDLE longer = nullptr;
  EXPECT_REFUSED(dat_evd_create(ia, limits.max_evd_qlen + 1, nullptr, DAT_EVD_DTO_FLAG, &longer),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

TEST_P(Limits, QueueDepth) {
  attributes = endpoint_attributes(ia, limits.max_dto_per_ep);
  attributes.max_recv_iov = 1;
  attributes.max_request_iov = 1;
  const Side deep(host, {.attributes = &attributes});
  const Side peer(host);
  connect(deep, peer);
  // The peer posts no receive, so every send stays in the queue, where sends can wait.
  const int count = std::min(limits.max_dto_per_ep, scaled(20'000, INT32_MAX));
  for (int i = 0; i < count; ++i) {
    deep.ep.receive(deep.buffer.local(), i);
    if (ia.makes_sends_wait()) deep.ep.send(deep.buffer.local(0, 8), i);
  }
  disconnect(deep, peer);
  for (int i = 0; i < count; ++i) {
    deep.receives.expect_completion(i, DAT_DTO_ERR_FLUSHED);
    if (ia.makes_sends_wait()) deep.requests.expect_completion(i, DAT_DTO_ERR_FLUSHED);
  }
}

TEST_P(Limits, SegmentsOfAMessage) {
  const DAT_COUNT count = limits.max_iov_segments_per_dto;
  attributes.max_recv_iov = count;
  attributes.max_request_iov = count;
  const Pair pair(host, {.attributes = &attributes});
  pair.active.buffer.fill(1);
  MUST(dat_ep_post_recv(pair.passive.ep, count, single_bytes(pair.passive.buffer, count).data(), cookie(1),
                        {}));
  MUST(
      dat_ep_post_send(pair.active.ep, count, single_bytes(pair.active.buffer, count).data(), cookie(2), {}));
  pair.passive.receives.expect_completion(1);
  EXPECT_TRUE(pair.passive.buffer.holds(1, 0, count));
}

TEST_P(Limits, SegmentsOfAWriteAndOfARead) {
  const DAT_COUNT writes = attributes.max_rdma_write_iov = limits.max_iov_segments_per_rdma_write;
  const DAT_COUNT reads = attributes.max_rdma_read_iov = limits.max_iov_segments_per_rdma_read;
  const Pair pair(host, {.attributes = &attributes});
  const Side& side = pair.active;
  const DAT_RMR_TRIPLET remote = pair.passive.buffer.remote();
  side.buffer.fill(1);
  MUST(dat_ep_post_rdma_write(side.ep, writes, single_bytes(side.buffer, writes).data(), cookie(1), &remote,
                              {}));
  expect_landed(side, 1, remote);
  EXPECT_TRUE(pair.passive.buffer.holds(1, 0, writes));
  pair.passive.buffer.fill(2);
  MUST(
      dat_ep_post_rdma_read(side.ep, reads, single_bytes(side.buffer, reads).data(), cookie(2), &remote, {}));
  side.requests.expect_completion(2);
  EXPECT_TRUE(side.buffer.holds(2, 0, reads));
}

TEST_P(Limits, OutstandingReads) {
  EXPECT_GE(limits.max_rdma_read_in, limits.max_rdma_read_per_ep_in);
  EXPECT_GE(limits.max_rdma_read_out, limits.max_rdma_read_per_ep_out);
  const DAT_COUNT count = limits.max_rdma_read_per_ep_out;
  attributes.max_request_dtos = count;
  attributes.max_rdma_read_out = count;
  attributes.max_rdma_read_in = limits.max_rdma_read_per_ep_in;
  const Pair pair(host, {.attributes = &attributes});
  for (int i = 0; i < count; ++i)
    pair.active.ep.read(pair.active.buffer.local(), pair.passive.buffer.remote(), i);
  for (int i = 0; i < count; ++i) pair.active.requests.expect_completion(i);
}

TEST_P(Limits, MessageSize) {
  const size_t size = affordable(limits.max_message_size);
  const Pair pair(host, {.buffer_size = size});
  transfer(pair.active, pair.passive, size);
}

TEST_P(Limits, RdmaSize) {
  const Pair pair(host, {.buffer_size = affordable(limits.max_rdma_size)});
  const Side& side = pair.active;
  side.buffer.fill(1);
  side.ep.write(side.buffer.local(), pair.passive.buffer.remote(), 1);
  side.requests.expect_completion(1);
  side.buffer.clear();
  side.ep.read(side.buffer.local(), pair.passive.buffer.remote(), 2);
  side.requests.expect_completion(2);
  EXPECT_TRUE(side.buffer.holds(1));
}

TEST_P(Limits, RegionSizeAndAddress) {
  const Pair pair(host);
  const Buffer large(zone, std::min<size_t>(limits.max_lmr_block_size, scaled(32 << 20, 1 << 30)));
  // A device's 64-bit limit that was cut to 32 bits would be small.
  EXPECT_GE(limits.max_lmr_block_size, limits.max_rdma_size);
  const DAT_RMR_TRIPLET end = large.remote(large.size() - 64);
  EXPECT_GE(limits.max_lmr_virtual_address, end.virtual_address);
  EXPECT_TRUE(limits.max_rmrs == 0 || limits.max_rmr_target_address >= end.virtual_address);
  pair.active.buffer.fill(1);
  pair.active.ep.write(pair.active.buffer.local(0, 64), end, 1);
  expect_landed(pair.active, 1, end);
  EXPECT_TRUE(large.holds(1, large.size() - 64));
}

}  // namespace
}  // namespace support
