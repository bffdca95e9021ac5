// Protection zones and local memory regions.
#include <sys/mman.h>

#include "test/support/adapter_test.h"

namespace support {
namespace {

ADAPTER_SUITE(Zones, HostTest);

TEST_P(Zones, NameTheirAdapter) {
  DAT_PZ_PARAM parameters{};
  MUST(dat_pz_query(zone, DAT_PZ_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_REFUSED(dat_pz_query(zone, DAT_PZ_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_pz_create(ia, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

TEST_P(Zones, AreFreedOnlyWhenEmpty) {
  Side side(host);
  side.buffer.free();
  EXPECT_REFUSED(dat_pz_free(zone), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
  Buffer buffer(zone, 64);
  side.ep.free();
  EXPECT_REFUSED(dat_pz_free(zone), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
  MUST(dat_lmr_free(buffer));
  MUST(dat_pz_free(zone));
}

class Regions : public PairTest {
 protected:
  DAT_RETURN create(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION where, DAT_VLEN length,
                    DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_ALL_FLAG,
                    DAT_VA_TYPE addressing = DAT_VA_TYPE_VA) {
    return dat_lmr_create(ia, type, where, length, zone, privileges, addressing, region.out(), &local_key,
                          &remote_key, &size, &address);
  }

  DAT_LMR_PARAM query() const {
    DAT_LMR_PARAM parameters{};
    MUST(dat_lmr_query(region, DAT_LMR_FIELD_ALL, &parameters));
    return parameters;
  }

  void write_pattern_to(DAT_RMR_TRIPLET target) const {
    active.buffer.fill(kSeed);
    active.ep.write(active.buffer.local(0, target.segment_length), target, 1);
    active.requests.expect_completion(1);
  }

  static constexpr unsigned kSeed = 5;
  Memory memory{4096};
  DAT_VADDR start = reinterpret_cast<uintptr_t>(memory.data());
  Handle region{dat_lmr_free};
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_CONTEXT remote_key = 0;
  DAT_VLEN size = 0;
  DAT_VADDR address = 0;
};
ON_EVERY_ADAPTER(Regions);

TEST_P(Regions, CoverWhatWasAskedAndQueryAgrees) {
  MUST(create(DAT_MEM_TYPE_VIRTUAL, {memory.data() + 3}, 1001));
  EXPECT_LE(address, start + 3);
  EXPECT_GE(address + size, start + 1004);

  const DAT_LMR_PARAM parameters = query();
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.pz_handle, zone.get());
  EXPECT_EQ(parameters.mem_type, DAT_MEM_TYPE_VIRTUAL);
  EXPECT_EQ(parameters.region_desc.for_va, memory.data() + 3);
  EXPECT_EQ(parameters.length, 1001U);
  EXPECT_EQ(parameters.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
  EXPECT_EQ(parameters.lmr_context, local_key);
  EXPECT_EQ(parameters.rmr_context, remote_key);
  EXPECT_EQ(parameters.registered_address, address);
  EXPECT_EQ(parameters.registered_size, size);
  EXPECT_REFUSED(dat_lmr_query(region, DAT_LMR_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

TEST_P(Regions, RefuseBadArguments) {
  EXPECT_REFUSED(create(DAT_MEM_TYPE(3), {memory.data()}, 64), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(create(DAT_MEM_TYPE_VIRTUAL, {nullptr}, 64), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_NE(create(DAT_MEM_TYPE_VIRTUAL, {memory.data()}, UINT64_MAX - 8), DAT_SUCCESS);
  EXPECT_REFUSED(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {memory.data()}, 64, zone, DAT_MEM_PRIV_ALL_FLAG,
                                {}, nullptr, nullptr, nullptr, nullptr, nullptr),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG8);
}

TEST_P(Regions, RefuseMemoryThatIsNotMapped) {
  void* const never_mapped = reinterpret_cast<void*>(4096);
  EXPECT_NE(create(DAT_MEM_TYPE_VIRTUAL, {never_mapped}, 4096), DAT_SUCCESS);
}

TEST_P(Regions, MayBeReadOnlyMemory) {
  memory.fill(kSeed);
  ASSERT_EQ(mprotect(memory.data(), memory.size(), PROT_READ), 0);
  const Region constant(zone, memory.data(), memory.size(),
                        DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG);
  active.ep.read(active.buffer.local(), constant.remote(), 1);
  active.requests.expect_completion(1);
  EXPECT_TRUE(active.buffer.holds(kSeed));
}

TEST_P(Regions, MadeFromAnotherHaveTheirOwnRightsAndLife) {
  Region original(zone, memory.data(), memory.size(), DAT_MEM_PRIV_LOCAL_READ_FLAG);
  MUST(create(DAT_MEM_TYPE_LMR, {.for_lmr_handle = original}, 0));
  EXPECT_EQ(query().mem_type, DAT_MEM_TYPE_LMR);
  EXPECT_GE(size, memory.size());
  original.free();
  write_pattern_to({start, 4096, remote_key});
  EXPECT_TRUE(memory.holds(kSeed));
}

TEST_P(Regions, MayBeSharedMemory) {
  void* const shared = mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  ASSERT_EQ(shared, memory.data());
  char identifier[DAT_LMR_COOKIE_SIZE] = "one segment";
  MUST(create(DAT_MEM_TYPE_SHARED_VIRTUAL, {.for_shared_memory = {shared, &identifier}}, memory.size()));
  EXPECT_EQ(query().mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
  write_pattern_to({start, 4096, remote_key});
  EXPECT_TRUE(memory.holds(kSeed));
}

TEST_P(Regions, AreZeroBasedOnlyWhereThatIsReported) {
  const DAT_RETURN result =
      create(DAT_MEM_TYPE_VIRTUAL, {memory.data()}, 4096, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB);
  if (ia.limits().zb_supported == DAT_FALSE) {
    EXPECT_REFUSED(result, DAT_MODEL_NOT_SUPPORTED);
    return;
  }
  MUST(result);
  write_pattern_to({100, 64, remote_key});
  EXPECT_TRUE(memory.holds(kSeed, 100, 64));
}

TEST_P(Regions, OverOneRangeAreIndependent) {
  Region first(zone, memory.data(), memory.size());
  const Region second(zone, memory.data(), memory.size());
  const DAT_RMR_TRIPLET revoked = first.remote();
  first.free();
  write_pattern_to(second.remote());
  EXPECT_TRUE(memory.holds(kSeed));
  active.ep.write(active.buffer.local(), revoked, 2);
  expect_access_error(active, 2);
}

TEST_P(Regions, RegisteredAgainReachTheNewPages) {
  write_pattern_to(Region(zone, memory.data(), memory.size()).remote());
  void* const fresh = mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  ASSERT_EQ(fresh, memory.data());
  ASSERT_TRUE(memory.is_zero());
  write_pattern_to(Region(zone, memory.data(), memory.size()).remote());
  EXPECT_TRUE(memory.holds(kSeed));
}

TEST_P(Regions, OnceFreedAreNeverTouchedAgain) {
  constexpr size_t kSize = 256 << 10;
  constexpr uint64_t kWrites = 16;
  const Buffer source(zone, kSize);
  Buffer target(zone, kSize);
  source.fill(kSeed);
  for (uint64_t i = 0; i < kWrites; ++i) active.ep.write(source.local(), target.remote(), i);
  ASSERT_TRUE(eventually([&] { return target.byte(kSize - 1) != 0; }));

  target.free();
  target.clear();
  for (uint64_t i = 0; i < kWrites; ++i) active.requests.expect(DAT_DTO_COMPLETION_EVENT);
  EXPECT_TRUE(target.is_zero());
}

TEST_P(Regions, SynchroniseAroundRemoteAccess) {
  const DAT_LMR_TRIPLET segment = passive.buffer.local();
  write_pattern_to(passive.buffer.remote());
  MUST(dat_lmr_sync_rdma_write(ia, &segment, 1));
  EXPECT_TRUE(passive.buffer.holds(kSeed));

  passive.buffer.fill(6);
  MUST(dat_lmr_sync_rdma_read(ia, &segment, 1));
  active.ep.read(active.buffer.local(), passive.buffer.remote(), 2);
  active.requests.expect_completion(2);
  EXPECT_TRUE(active.buffer.holds(6));
}

TEST_P(Regions, SynchroniseOnlyWhatIsRegistered) {
  const DAT_LMR_TRIPLET beyond = passive.buffer.local(1, passive.buffer.size());
  EXPECT_REFUSED(dat_lmr_sync_rdma_read(ia, &beyond, 1), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_lmr_sync_rdma_write(ia, &beyond, 1), DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_lmr_sync_rdma_read(ia, nullptr, 1), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_lmr_sync_rdma_write(ia, nullptr, 1), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

}  // namespace
}  // namespace support
