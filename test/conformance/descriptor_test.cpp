// The file descriptors that the library opens, and running out of them.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "test/conformance/other_threads.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace support {
namespace {

ADAPTER_SUITE(Descriptors, AdapterTest);

std::vector<int> opened_since(const std::vector<int>& earlier) {
  std::vector<int> opened = open_descriptors();
  std::erase_if(opened, [&](int descriptor) { return std::ranges::count(earlier, descriptor) != 0; });
  if (opened.empty()) fail("no descriptor was opened");
  return opened;
}

CHILD_ROLE(looks_for_inheritable_descriptors) {
  const std::vector<int> inherited = open_descriptors();
  const Host host(argument);
  DAT_FD polled = -1;
  Handle cno(dat_cno_free);
  MUST(dat_cno_fd_create(host.ia, &polled, cno.out()));
  const Listener listener(host.ia);
  const Pair pair(host, {.cno = cno});
  transfer(pair.active, pair.passive);
  for (const int descriptor : opened_since(inherited)) {
    EXPECT_NE(fcntl(descriptor, F_GETFD) & FD_CLOEXEC, 0)
        << read_link("/proc/self/fd/" + std::to_string(descriptor));
  }
}

TEST_P(Descriptors, DoNotSurviveExec) {
  EXPECT_EQ(Child("looks_for_inheritable_descriptors", adapter_name()).wait(), 0);
}

// A firewall, or a setting of TCP, must not be able to stop the library from waking its own threads.
CHILD_ROLE(looks_for_network_sockets) {
  const std::vector<int> inherited = open_descriptors();
  const Host host(argument);
  DAT_FD polled = -1;
  Handle cno(dat_cno_free);
  MUST(dat_cno_fd_create(host.ia, &polled, cno.out()));
  const Side side(host, {.cno = cno});
  const Evd mixed(host.ia, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
  const EvdWaiter waiter(mixed);
  mixed.post_software_event(1);
  MUST(waiter.call.result());
  for (const int descriptor : opened_since(inherited)) {
    int family = AF_UNSPEC;
    socklen_t size = sizeof family;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &size);
    EXPECT_TRUE(family != AF_INET && family != AF_INET6) << "descriptor " << descriptor;
  }
}

TEST_P(Descriptors, ForWakingThreadsAreNoNetworkSockets) {
  EXPECT_EQ(Child("looks_for_network_sockets", adapter_name()).wait(), 0);
}

// Takes every free descriptor below a low limit, and gives them back one at a time.
class DescriptorHoard {
 public:
  DescriptorHoard() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 64;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int taken = 0; (taken = dup(STDERR_FILENO)) >= 0;) held_.push_back(taken);
  }
  DescriptorHoard(const DescriptorHoard&) = delete;
  DescriptorHoard& operator=(const DescriptorHoard&) = delete;
  ~DescriptorHoard() { std::for_each(held_.begin(), held_.end(), close); }

  void release_one() {
    if (held_.empty()) fail("no number of free descriptors was enough");
    close(held_.back());
    held_.pop_back();
  }

 private:
  std::vector<int> held_;
};

// Repeats the step with one more free descriptor each time, until it works.
void starve(const std::function<DAT_RETURN()>& step) {
  DescriptorHoard hoard;
  for (DAT_RETURN result = 0; (result = step()) != DAT_SUCCESS; hoard.release_one()) {
    EXPECT_REFUSED(result, DAT_INSUFFICIENT_RESOURCES);
  }
}

CHILD_ROLE(runs_out_of_descriptors) {
  const Capture log(STDERR_FILENO);
  const Host host(argument);
  const Side client(host);
  const Evd requests(host.ia, DAT_EVD_CR_FLAG);
  Handle evd(dat_evd_free);
  Handle cno(dat_cno_free);
  Handle psp(dat_psp_free);
  DAT_FD polled = -1;
  Contact contact{host.ia.address()};
  connect(Side(host), Side(host));
  starve([&] { return dat_evd_create(host.ia, 4, nullptr, DAT_EVD_DTO_FLAG, evd.out()); });
  starve([&] { return dat_cno_fd_create(host.ia, &polled, cno.out()); });
  starve([&] { return dat_psp_create_any(host.ia, &contact.qualifier, requests, {}, psp.out()); });
  {
    // The request gets out, and its listener may be left with nothing to take it on.
    OtherThreads others;
    DescriptorHoard hoard;
    while (dat_ep_connect(client.ep, contact.address.get(), contact.qualifier, event_timeout(), 0, nullptr,
                          {}, {}) != DAT_SUCCESS) {
      hoard.release_one();
    }
    pause_for(100'000);
    EXPECT_TRUE(eventually([&] { return others.all_asleep(); })) << "a busy loop";
  }
  const Pair recovered(host);
  transfer(recovered.active, recovered.passive);
}

TEST_P(Descriptors, RunningOutIsAnErrorThatPasses) {
  EXPECT_EQ(Child("runs_out_of_descriptors", adapter_name()).wait(), 0);
}

}  // namespace
}  // namespace support
