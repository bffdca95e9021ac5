// Registered memory and fork, on kernels that copy pinned pages and on those that do not. libibverbs decides
// once in a process, so each test runs in a child.
#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

#include "test/support/child.h"
#include "test/verbs/fixtures.h"

namespace verbs_test {
namespace {

constexpr size_t kHugePage = 2 << 20;

bool a_forked_child_has(void* page) {
  const pid_t child = fork();
  if (child == 0) _exit(msync(page, 1, MS_ASYNC) == 0 ? 0 : 1);
  return wait_for_exit(child) == 0;
}

void register_and_fork(const std::string& adapter, bool child_has_regions) {
  const Host host(adapter);
  const Pair pair(host);
  EXPECT_EQ(a_forked_child_has(pair.active.buffer.data()), child_has_regions);

  auto* const huge = static_cast<uint8_t*>(
      mmap(nullptr, kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0));
  check_system_call(huge != MAP_FAILED, "mmap");
  Region first(host.zone, huge + 4096, 65536);
  Region second(host.zone, huge + kHugePage / 2, 65536);
  first.free();
  pair.active.buffer.fill(1);
  pair.active.ep.write(pair.active.buffer.local(), second.remote(), 1);
  pair.active.requests.expect_completion(1);
  EXPECT_EQ(huge[kHugePage / 2], pair.active.buffer.byte(0));
  EXPECT_EQ(a_forked_child_has(huge), child_has_regions);
  second.free();
  EXPECT_TRUE(a_forked_child_has(huge));
  munmap(huge, kHugePage);
}

// The kernel then calls itself Linux 2.6.
void hide_the_kernels_release() { check_system_call(personality(UNAME26) != -1, "personality"); }

CHILD_ROLE(forks_where_the_kernel_cannot_be_asked) {
  stand_in::pretend({.has_rdma_netlink = false});
  register_and_fork(argument, true);
}

CHILD_ROLE(forks_on_an_old_kernel_that_has_the_feature) {
  hide_the_kernels_release();
  register_and_fork(argument, true);
}

CHILD_ROLE(forks_on_an_old_kernel) {
  stand_in::pretend({.has_rdma_netlink = false});
  hide_the_kernels_release();
  register_and_fork(argument, false);
}

class Forks : public VerbsTest {
 protected:
  Forks() { shell("echo 2 >/proc/sys/vm/nr_hugepages"); }
};
INSTANTIATE_TEST_SUITE_P(On, Forks, testing::Values("lab-cma"), adapter_label);

TEST_P(Forks, KeepRegionsFromAChildOnlyWhereTheKernelWouldShareThem) {
  for (const char* role : {"forks_where_the_kernel_cannot_be_asked",
                           "forks_on_an_old_kernel_that_has_the_feature", "forks_on_an_old_kernel"})
    EXPECT_EQ(Child(role, adapter_name()).wait(), 0) << role;
}

}  // namespace
}  // namespace verbs_test
