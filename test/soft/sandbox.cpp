#include "test/soft/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <span>

#include "test/support/check.h"
#include "test/support/process.h"

namespace soft_test {
namespace {

using dapl::Descriptor;
using support::check_system_call;

constexpr uid_t kNobody = 65534;

void become_root_of_a_user_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
  std::ofstream("/proc/self/gid_map") << "0 " << group << " 1";
}

void install_filter(std::span<sock_filter> rules, unsigned flags) {
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  check_system_call(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl");
  check_system_call(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0, "seccomp");
}

// On a little-endian processor, in every thread.
void fail_call_with_argument(uint32_t call, uint32_t position, uint32_t value) {
  std::array<sock_filter, 6> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
               static_cast<uint32_t>(offsetof(seccomp_data, args) + position * sizeof(uint64_t))),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  }};
  install_filter(rules, SECCOMP_FILTER_FLAG_TSYNC);
}

void fail_calls(uint32_t first, uint32_t second, uint32_t error, unsigned flags) {
  std::array<sock_filter, 5> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
  }};
  install_filter(rules, flags);
}

// The program starts again as the first process of the namespace.
void enter_pid_namespace(char** argv) {
  check_system_call(unshare(CLONE_NEWPID | CLONE_NEWNS) == 0, "unshare");
  if (const auto inner = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); inner != 0) {
    int status = 0;
    waitpid(inner, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0)
    mount("proc", "/proc", "proc", 0, nullptr);
  unsetenv("SOFT_TEST_CONFINE");
  execv(argv[0], argv);
  _exit(1);
}

void shell(const std::string& command) {
  if (std::system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str()) != 0)
    support::fail("failed: " + command);
}

// Namespaces can be entered only while the process has one thread.
[[gnu::constructor]] void confine(int /*argc*/, char** argv) {
  setenv("DAT_OVERRIDE", SOFT_TEST_DAT_CONF, 1);
  const char* setting = getenv("SOFT_TEST_CONFINE");
  const std::string_view wanted = setting != nullptr ? setting : "";
  if (wanted == "pid") enter_pid_namespace(argv);
  if (wanted.empty() && geteuid() != 0) {
    become_root_of_a_user_namespace();
    if (geteuid() == 0) shell("ip link set lo up");
  }
}

Descriptor current_network() { return {open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open"}; }

Descriptor new_network() {
  check_system_call(unshare(CLONE_NEWNET) == 0, "unshare");
  return current_network();
}

void configure_link(const std::string& address) {
  shell("ip link set lo up && ip link set veth0 up && ip address add " + address + " dev veth0" +
        (address.find(':') != std::string::npos ? " nodad" : ""));
}

}  // namespace

bool can_make_namespaces() {
  static const bool can = std::system("unshare --net --pid --mount --fork true 2>/dev/null") == 0;
  return can;
}

bool can_become_another_user() {
  return geteuid() == 0 && support::read_file("/proc/self/uid_map").find("4294967295") != std::string::npos;
}

void forbid_system_call(long number) { fail_calls(number, number, EPERM, SECCOMP_FILTER_FLAG_TSYNC); }

void forbid_reading_seals() {
#ifdef SYS_fcntl64
  fail_call_with_argument(SYS_fcntl64, 1, F_GET_SEALS);
#else
  fail_call_with_argument(SYS_fcntl, 1, F_GET_SEALS);
#endif
}

void forbid_sock_diag() { fail_call_with_argument(SYS_socket, 2, NETLINK_SOCK_DIAG); }

void ignore_input(const Descriptor& socket) {
  sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog program{1, &drop};
  check_system_call(setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0,
                    "setsockopt");
}

void become_another_user() { check_system_call(setresuid(kNobody, kNobody, 0) == 0, "setresuid"); }

void pretend_overcommit_mode_in_this_thread(char mode) {
  check_system_call(unshare(CLONE_NEWNS) == 0 &&
                        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                        mount("none", "/proc/sys/vm", "tmpfs", 0, nullptr) == 0,
                    "mount");
  std::ofstream("/proc/sys/vm/overcommit_memory") << mode << '\n';
}

void starve_sends_of_this_thread() { fail_calls(SYS_sendto, SYS_sendmsg, ENOBUFS, 0); }

TwoHosts::TwoHosts(const std::string& near_address, const std::string& far_address)
    : original_(current_network()), far_(new_network()), near_(new_network()) {
  shell("ip link add veth0 type veth peer name veth0 netns /proc/" + std::to_string(getpid()) + "/fd/" +
        std::to_string(far_.get()));
  configure_link(near_address);
  on_far_host([&] { configure_link(far_address); });
}

TwoHosts::~TwoHosts() { setns(original_.get(), CLONE_NEWNET); }

void TwoHosts::ip(const std::string& arguments) { shell("ip " + arguments); }

void TwoHosts::partition() const {
  on_far_host([] { shell("ip address flush dev veth0"); });
}

TwoHosts::Visit::Visit(const Descriptor& to, const Descriptor& back) : home(back) {
  check_system_call(setns(to.get(), CLONE_NEWNET) == 0, "setns");
}

TwoHosts::Visit::~Visit() { setns(home.get(), CLONE_NEWNET); }

}  // namespace soft_test
