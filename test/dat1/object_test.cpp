// The registry, return codes, adapters, memory and EVDs, as a 1.2 program sees them.
#include <pthread.h>
#include <sys/mman.h>

#include <numeric>
#include <thread>

#include "test/dat1/fixture.h"

namespace {

DAT12_SUITE(Objects);

std::string names_of(DAT_RETURN status) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  MUST(dat_strerror(status, &type, &subtype));
  return std::string(type) + '/' + subtype;
}

TEST(ReturnCodes, AreNamedOnEachSideOfTheSubtypesThatCameLater) {
#define EXPECT_NAMES(type, subtype) EXPECT_EQ(names_of(failure(type, subtype)), #type "/" #subtype)
  EXPECT_NAMES(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ);
  EXPECT_NAMES(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
  EXPECT_NAMES(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
  EXPECT_NAMES(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_READ);
  EXPECT_NAMES(DAT_PROVIDER_NOT_FOUND, DAT_THREAD_SAFETY_NOT_FOUND);
  EXPECT_EQ(names_of(DAT_NOT_IMPLEMENTED), "DAT_NOT_IMPLEMENTED/");
  for (const DAT_RETURN only_in_20 : {0x80150000U, 0x800A0066U}) {
    const char* type = nullptr;
    const char* subtype = nullptr;
    EXPECT_EQ(dat_strerror(only_in_20, &type, &subtype), DAT_INVALID_PARAMETER);
    EXPECT_TRUE(type && subtype);
  }
}

TEST(Registry, AMissHasTheSubtypeOf12) {
  char name[] = "no-such-adapter";
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  EXPECT_EQ(dat_ia_open(name, 8, &evd, &ia), 0x800A0062);
}

TEST(Registry, ATableOf12IsKeptButNeverCalled) {
  DAT_PROVIDER_INFO info{"added-by-a-test", 1, 2, DAT_FALSE};
  const DAT_PROVIDER table{.device_name = info.ia_name};
  MUST(dat_registry_add_provider(&table, &info));
  EXPECT_EQ(dat_registry_add_provider(&table, &info), failure(DAT_PROVIDER_ALREADY_REGISTERED));
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  EXPECT_EQ(DAT_GET_TYPE(dat_ia_open(info.ia_name, 8, &evd, &ia)), DAT_PROVIDER_NOT_FOUND);
  MUST(dat_registry_remove_provider(&table, &info));
  EXPECT_EQ(dat_registry_remove_provider(&table, &info),
            failure(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
}

TEST_P(Objects, TheAdapterIsListedAndOpensOnlyAs12) {
  DAT_COUNT count = 0;
  EXPECT_EQ(dat_registry_list_providers(0, &count, nullptr), 0x80060024);
  std::vector<DAT_PROVIDER_INFO> entries(count);
  std::vector<DAT_PROVIDER_INFO*> slots(count);
  std::iota(slots.begin(), slots.end(), entries.data());
  MUST(dat_registry_list_providers(count, &count, slots.data()));
  const auto own =
      std::ranges::find_if(entries, [](const auto& entry) { return entry.ia_name == GetParam(); });
  ASSERT_NE(own, entries.end());
  DAT_IA_HANDLE second = nullptr;
  EXPECT_EQ(dat_ia_openv(own->ia_name, 8, &async_evd, &second, 2, 0, DAT_FALSE),
            failure(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND));
}

extern "C" DAT_RETURN dats_get_ia_handle(unsigned long index, DAT_IA_HANDLE* object);

TEST_P(Objects, HandlesPassThrough) {
  DAT_IA_HANDLE object = nullptr;
  MUST(dats_get_ia_handle(reinterpret_cast<unsigned long>(ia), &object));
  EXPECT_EQ(DAT_HANDLE_TO_PROVIDER(object)->device_name, GetParam());
  DAT_HANDLE_TYPE type{};
  MUST(dat_get_handle_type(active.ep, &type));
  EXPECT_EQ(type, DAT_HANDLE_TYPE_EP);
  EXPECT_EQ(dat_get_handle_type(nullptr, &type), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1));
  DAT_CONTEXT context{};
  MUST(dat_set_consumer_context(ia, cookie(kBeyond32Bits)));
  MUST(dat_get_consumer_context(ia, &context));
  EXPECT_EQ(context.as_64, kBeyond32Bits);
}

TEST_P(Objects, TheAdapterDescribesItselfAs12WithNoExtension) {
  Output<DAT_IA_ATTR> adapter;
  Output<DAT_PROVIDER_ATTR> provider;
  DAT_EVD_HANDLE evd = nullptr;
  MUST(dat_ia_query(ia, &evd, DAT_IA_FIELD_IA_VENDOR_ATTR, adapter.get(), DAT_PROVIDER_FIELD_ALL,
                    provider.get()));
  EXPECT_EQ(evd, async_evd);
  EXPECT_STRNE(adapter->adapter_name, "");
  EXPECT_EQ(adapter->ia_address_ptr, limits.ia_address_ptr);
  for (const DAT_COUNT limit :
       {adapter->max_lmrs, adapter->max_pzs, adapter->max_srqs, adapter->max_recv_per_srq,
        adapter->max_iov_segments_per_dto, adapter->max_iov_segments_per_rdma_read,
        adapter->max_iov_segments_per_rdma_write, adapter->max_rdma_read_in})
    EXPECT_GT(limit, 0);
  for (const DAT_VLEN size : {adapter->max_message_size, adapter->max_rdma_size})
    EXPECT_TRUE(size >= 1 << 20 && size <= UINT32_MAX) << size;
  EXPECT_EQ(adapter->num_transport_attr + adapter->num_vendor_attr + provider->num_provider_specific_attr, 0);
  EXPECT_EQ(provider->provider_name, GetParam());
  EXPECT_EQ(provider->dapl_version_major, 1U);
  EXPECT_EQ(provider->dapl_version_minor, 2U);
  EXPECT_EQ(provider->completion_flags_supported, 0x1F);
  EXPECT_EQ(provider->iov_ownership_on_return, DAT_IOV_CONSUMER) << "the translated list is on the stack";
  EXPECT_EQ(provider->srq_supported, DAT_TRUE);
  EXPECT_EQ(dat_ia_query(ia, &evd, DAT_IA_FIELD_ALL, nullptr, 0, nullptr),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
}

TEST_P(Objects, ARegionReportsWhatItWasMadeWith) {
  Output<DAT_LMR_PARAM> param;
  MUST(dat_lmr_query(active.lmr, DAT_LMR_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, ia);
  EXPECT_EQ(param->pz_handle, pz);
  EXPECT_EQ(param->length, active.memory.size());
  EXPECT_EQ(param->mem_priv, DAT_MEM_PRIV_ALL_FLAG);
  EXPECT_EQ(param->lmr_context, active.lmr_context);
  EXPECT_EQ(param->rmr_context, active.rmr_context);
  EXPECT_EQ(param->registered_size, active.memory.size());
  EXPECT_EQ(param->registered_address, active.local(0, 0).virtual_address);

  DAT_LMR_TRIPLET segments[] = {active.local(0, 8), active.local(64, 8)};
  MUST(dat_lmr_sync_rdma_read(ia, segments, 2));
  MUST(dat_lmr_sync_rdma_write(ia, segments, 2));
  segments[1].segment_length = kBeyond32Bits;
  EXPECT_EQ(dat_lmr_sync_rdma_write(ia, segments, 2), failure(DAT_LENGTH_ERROR));
  MUST(dat_lmr_free(active.lmr));
  EXPECT_EQ(dat_lmr_free(active.lmr), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_LMR));
}

TEST_P(Objects, ABadArgumentIsCountedAsThe12CallHasThem) {
  EXPECT_EQ(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = active.memory.data()}, 8, pz,
                           DAT_MEM_PRIV_ALL_FLAG, nullptr, &active.lmr_context, nullptr, nullptr, nullptr),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG7));
}

// Hardware would pin all of it, so only the software provider is given this suite.
DAT12_SUITE(Unpinned);

TEST_P(Unpinned, ARegionMayBeLargerThanASegment) {
  if (sizeof(size_t) < sizeof(DAT_VLEN)) GTEST_SKIP() << "no process here can map that much";
  const auto size = static_cast<size_t>(kBeyond32Bits + 4096);
  EXPECT_GE(limits.max_lmr_block_size, size);
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(start, MAP_FAILED);
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_TRIPLET target{};
  MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, size, pz, DAT_MEM_PRIV_ALL_FLAG, &lmr,
                      &local_key, &target.rmr_context, &target.segment_length, &target.target_address));
  EXPECT_EQ(target.segment_length, size);
  connect();
  target.target_address += kBeyond32Bits;
  DAT_LMR_TRIPLET source = active.local(0, 10);
  MUST(dat_ep_post_rdma_write(active.ep, 1, &source, cookie(1), &target, kSignalled));
  active.expect_completion(1);
  announce_writes();
  EXPECT_STREQ(static_cast<char*>(start) + size - 4096, "0123456789");
  MUST(dat_lmr_free(lmr));
  munmap(start, size);
}

TEST_P(Objects, AZoneIsFreedOnlyWhenEmpty) {
  Output<DAT_PZ_PARAM> param;
  MUST(dat_pz_query(pz, DAT_PZ_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, ia);
  EXPECT_EQ(dat_pz_free(pz), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE));
  MUST(dat_pz_create(ia, &pz));
  MUST(dat_pz_free(pz));
}

TEST_P(Objects, ASoftwareEventComesBackAndAnEmptyQueueLeavesTheOutputAlone) {
  DAT_EVD_HANDLE evd = make_evd(DAT_EVD_SOFTWARE_FLAG);
  const DAT_EVENT posted{DAT_SOFTWARE_EVENT, evd, {.software_event_data = {this}}};
  MUST(dat_evd_post_se(evd, &posted));
  MUST(dat_evd_resize(evd, 100));
  Output<DAT_EVD_PARAM> param;
  MUST(dat_evd_query(evd, DAT_EVD_FIELD_ALL, param.get()));
  EXPECT_GE(param->evd_qlen, 100);

  Output<DAT_EVENT> event;
  DAT_COUNT remaining = 0;
  EXPECT_EQ(dat_evd_dequeue(evd, nullptr), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  MUST(dat_evd_dequeue(evd, event.get()));
  EXPECT_EQ(DAT_GET_TYPE(dat_evd_dequeue(evd, event.get())), DAT_QUEUE_EMPTY);
  EXPECT_EQ(event->event_data.software_event_data.pointer, this);

  MUST(dat_evd_set_unwaitable(evd));
  EXPECT_EQ(DAT_GET_TYPE(dat_evd_wait(evd, 1, 1, event.get(), &remaining)), DAT_INVALID_STATE);
  MUST(dat_evd_clear_unwaitable(evd));
  EXPECT_EQ(DAT_GET_TYPE(dat_evd_wait(evd, 1, 1, event.get(), &remaining)), DAT_TIMEOUT_EXPIRED);
  MUST(dat_evd_free(evd));
}

TEST_P(Objects, AnEmptyQueueGivesTheBareCodeThatProgramsCompareWith) {
  DAT_EVENT event{};
  EXPECT_EQ(dat_evd_dequeue(active.transfers, &event), DAT_QUEUE_EMPTY);
}

TEST_P(Objects, ACnoReportsItsAgentAndHearsOfEnabledEvds) {
  const DAT_OS_WAIT_PROXY_AGENT agent{this, [](DAT_PVOID, DAT_EVD_HANDLE) {}};
  DAT_CNO_HANDLE cno = nullptr;
  MUST(dat_cno_create(ia, agent, &cno));
  Output<DAT_CNO_PARAM> param;
  MUST(dat_cno_query(cno, DAT_CNO_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, ia);
  EXPECT_EQ(param->agent.instance_data, this);
  EXPECT_EQ(param->agent.proxy_agent_func, agent.proxy_agent_func);
  MUST(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
  MUST(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, param.get()));
  EXPECT_EQ(param->agent.proxy_agent_func, nullptr);

  DAT_EVD_HANDLE evd = make_evd(DAT_EVD_SOFTWARE_FLAG, cno);
  const DAT_EVENT posted{DAT_SOFTWARE_EVENT};
  DAT_EVD_HANDLE triggering = nullptr;
  MUST(dat_evd_disable(evd));
  MUST(dat_evd_post_se(evd, &posted));
  EXPECT_EQ(dat_cno_wait(cno, 1, &triggering), DAT_QUEUE_EMPTY);
  MUST(dat_evd_enable(evd));
  MUST(dat_evd_post_se(evd, &posted));
  MUST(dat_cno_wait(cno, kTimeout, &triggering));
  EXPECT_EQ(triggering, evd);
  MUST(dat_evd_modify_cno(evd, nullptr));
  MUST(dat_cno_free(cno));
}

void* wait_for_ever(void* evd) {
  static DAT_EVENT event;  // Not on the stack, where AddressSanitizer would leave its marks behind.
  static DAT_COUNT remaining;
  dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining);
  return nullptr;
}

TEST_P(Objects, AThreadIsCancelledInAWaitAndItsEvdCanBeFreed) {
  pthread_t waiter{};
  ASSERT_EQ(pthread_create(&waiter, nullptr, wait_for_ever, requests), 0);
  DAT_EVENT event{};
  while (DAT_GET_TYPE(dat_evd_dequeue(requests, &event)) == DAT_QUEUE_EMPTY) std::this_thread::yield();
  void* result = nullptr;
  pthread_cancel(waiter);
  pthread_join(waiter, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  MUST(dat_evd_free(requests));
}

}  // namespace
