// Calls of libibverbs and librdmacm that fail.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>
#include <set>

#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

ADAPTER_SUITE(FailingCalls, VerbsTest);

// A step may fail only because a call was failed during it, and must then work when tried again.
template <class Step>
void with_second_try(Step step) {
  const bool fault_is_past = !stand_in::failed_call().empty();
  try {
    step();
  } catch (const std::exception&) {
    if (fault_is_past || stand_in::failed_call().empty()) throw;
    step();
  }
}

// Each side that has begun must hear of an outcome.
void connect_or_throw(const Side& active, const Listener& listener, const Side& passive) {
  active.ep.connect(listener.contact);
  std::optional<DAT_EVENT> request;
  std::optional<DAT_EVENT> refusal;
  ASSERT_TRUE(eventually(
      [&] { return (request = listener.evd.dequeue()) || (refusal = active.connection.dequeue()); }));
  if (refusal) fail("the attempt has ended");

  with_second_try([&] { passive.ep.accept(request->event_data.cr_arrival_event_data.cr_handle); });
  std::optional<DAT_EVENT> outcomes[2];
  ASSERT_TRUE(eventually([&] { return (outcomes[0] = active.connection.dequeue()).has_value(); }));
  ASSERT_TRUE(eventually([&] { return (outcomes[1] = passive.connection.dequeue()).has_value(); }));
  for (const auto& outcome : outcomes) {
    if (outcome->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) fail("the handshake has failed");
  }
}

void open_create_connect_and_free(const std::string& adapter) {
  std::optional<Host> host;
  std::optional<SharedQueue> shared;
  std::optional<Window> window;
  std::optional<Listener> listener;
  std::optional<Side> active;
  std::optional<Side> passive;
  with_second_try([&] { host.emplace(adapter); });
  with_second_try([&] { shared.emplace(host->zone, 4); });
  with_second_try([&] { window.emplace(host->zone, false); });
  with_second_try([&] { listener.emplace(host->ia); });
  with_second_try([&] {
    active.emplace(*host, SideOptions{.depth = 128});  // deep enough to make its completion queues grow
    passive.emplace(*host);
    connect_or_throw(*active, *listener, *passive);
  });
  with_second_try([&] { active->ep.receive(active->buffer.local(), 1); });
  with_second_try([&] { passive->ep.send(passive->buffer.local(0, 8), 2); });
  ASSERT_TRUE(eventually([&] { return active->receives.dequeue().has_value(); }));
  active->ep.disconnect();
  active->connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(FailingCalls, EachInTurnLeaksNothingAndTheNextTryWorks) {
  const ScopedVariable small_queue("DAPL_UCM_QP_SIZE", "16");
  const ScopedVariable quiet("DAPL_DBG_TYPE", "0");
  open_create_connect_and_free(adapter_name());  // librdmacm keeps its first context
  const size_t descriptors = descriptor_count();

  const std::set<std::string> calls = stand_in::calls_made();
  for (const char* call :
       {"ibv_open_device", "ibv_query_port", "ibv_alloc_mw", "ibv_resize_cq", "ibv_modify_qp"}) {
    EXPECT_TRUE(calls.contains(call)) << call;
  }
  EXPECT_EQ(calls.contains("rdma_accept"), uses_rdma_cm());

  // Counted by name, because the two threads' calls interleave differently in each run.
  for (const std::string& call : calls) {
    int passes = 0;
    do {
      stand_in::fail_next(call, ENOMEM, passes);
      EXPECT_NO_THROW(open_create_connect_and_free(adapter_name()));
      EXPECT_TRUE(stand_in::live_objects().empty());
      EXPECT_EQ(descriptor_count(), descriptors);
      ASSERT_FALSE(HasFailure()) << "failing " << call << " after " << passes << " of them";
      ++passes;
    } while (!stand_in::failed_call().empty());
  }
}

void expect_refusal_then_success(const char* call, DAT_RETURN (*free)(DAT_HANDLE), Handle& object) {
  SCOPED_TRACE(call);
  stand_in::fail_next(call, EBUSY);
  EXPECT_REFUSED(free(object), DAT_INVALID_STATE);
  EXPECT_EQ(stand_in::failed_call(), call);
  object.free();
}

TEST_P(FailingCalls, ARefusedDestroyReachesTheCallerAndCanBeRepeated) {
  Host host(adapter_name());
  Side side(host);
  SharedQueue shared(host.zone, 4);
  Window window(host.zone, true);
  side.ep.receive(side.buffer.local(), 1);
  expect_refusal_then_success("ibv_destroy_qp", dat_ep_free, side.ep);
  expect_refusal_then_success("ibv_destroy_cq", dat_evd_free, side.receives);
  expect_refusal_then_success("ibv_destroy_srq", dat_srq_free, shared);
  expect_refusal_then_success("ibv_dealloc_mw", dat_rmr_free, window);
  expect_refusal_then_success("ibv_dereg_mr", dat_lmr_free, side.buffer);
  expect_refusal_then_success("ibv_dealloc_pd", dat_pz_free, host.zone);
}

TEST_P(FailingCalls, AnEvdAndAZoneStillWorkAfterARefusedDestroy) {
  const Host host(adapter_name());
  const Evd evd(host.ia, DAT_EVD_DTO_FLAG);
  Endpoint(host.zone, evd, evd, nullptr).free();
  stand_in::fail_next("ibv_destroy_cq", EBUSY);
  EXPECT_REFUSED(dat_evd_free(evd), DAT_INVALID_STATE);
  stand_in::fail_next("ibv_dealloc_pd", EBUSY);
  EXPECT_REFUSED(dat_pz_free(host.zone), DAT_INVALID_STATE);

  const Side active(host);
  const Evd connection(host.ia, DAT_EVD_CONNECTION_FLAG);
  const Endpoint passive(host.zone, evd, evd, connection);
  const Listener listener(host.ia);
  passive.receive(active.buffer.local(64, 64), 1);
  active.ep.connect(listener.contact);
  passive.accept(listener.evd.expect_request());
  active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  active.ep.send(active.buffer.local(0, 8), 2);
  evd.expect_completion(1);
}

// Holds this thread to a limit, which the lab's root would otherwise be allowed to exceed.
class LockedMemoryLimit {
 public:
  explicit LockedMemoryLimit(rlim_t bytes) { set(bytes); }
  ~LockedMemoryLimit() { set(RLIM_INFINITY); }

 private:
  static void set(rlim_t bytes) {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct sets[2]{};
    syscall(SYS_capget, &header, sets);
    sets[0].effective = sets[0].permitted & ~(bytes == RLIM_INFINITY ? 0 : CAP_TO_MASK(CAP_IPC_LOCK));
    const rlimit limit{bytes, RLIM_INFINITY};
    EXPECT_EQ(syscall(SYS_capset, &header, sets) | setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  }
};

TEST_P(FailingCalls, RunningOutOfLockedMemoryNamesTheSizeAndTheLimit) {
  const LockedMemoryLimit limit(8 << 20);  // first: the kernel refuses descriptors from before such a change
  const Host host(adapter_name());
  const Memory memory(16 << 20);
  const Capture errors(STDERR_FILENO);
  DAT_LMR_HANDLE lmr = nullptr;
  EXPECT_REFUSED(
      dat_lmr_create(host.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, memory.size(), host.zone,
                     DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr),
      DAT_INSUFFICIENT_RESOURCES);
  for (const char* words : {"16777216 bytes", "RLIMIT_MEMLOCK is 8388608", "ulimit -l"}) {
    EXPECT_NE(errors.text().find(words), std::string::npos) << errors.text();
  }
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

}  // namespace
}  // namespace verbs_test
