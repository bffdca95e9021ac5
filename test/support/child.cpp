#include "test/support/child.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <string_view>
#include <utility>

#include "test/support/process.h"
#include "test/support/timing.h"

namespace support {
namespace {

constexpr std::string_view kRoleOption = "--child-role";
constexpr int kChildSocket = 3;

std::map<std::string, Role>& roles() {
  static std::map<std::string, Role> registered;
  return registered;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void inherit_environment(std::vector<std::string>& environment) {
  const std::vector<std::string> overrides = environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    bool overridden = false;
    for (const std::string& setting : overrides) overridden = overridden || setting.starts_with(name);
    if (!overridden) environment.emplace_back(*entry);
  }
}

}  // namespace

Channel::~Channel() { close(socket_); }

void Channel::send_bytes(const void* data, size_t size, Where where) const {
  check_system_call(send(socket_, data, size, MSG_NOSIGNAL) >= 0, "telling the other process", where);
}

void Channel::receive_bytes(void* data, size_t size, Where where) const {
  const ssize_t received = TEMP_FAILURE_RETRY(recv(socket_, data, size, 0));
  check_system_call(received >= 0, "hearing from the other process", where);
  if (received == 0) fail("the other process has ended", where);
  if (static_cast<size_t>(received) != size) fail("the other process told a value of another type", where);
}

Child::Child(const std::string& role, const std::string& argument, std::vector<std::string> environment)
    : Channel(-1) {
  std::array<int, 2> sockets{};
  check_system_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) == 0, "socketpair");
  attach(sockets[0]);
  const Channel child_end(sockets[1]);
  const timeval limit{.tv_sec = static_cast<time_t>(event_timeout() / 1'000'000)};
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);

  std::vector<std::string> arguments{own_path(), std::string(kRoleOption), role, argument};
  inherit_environment(environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], kChildSocket);
  const int error = posix_spawn(&pid_, arguments[0].c_str(), &actions, nullptr, pointers_to(arguments).data(),
                                pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(std::string("posix_spawn: ") + std::strerror(error));
}

Child::~Child() { kill(); }

void Child::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

void Child::stop() const {
  check_system_call(pid_ != 0 && ::kill(pid_, SIGSTOP) == 0, "stopping the child");
  siginfo_t change{};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT));
  if (change.si_code != CLD_STOPPED) fail("the child ended before it was stopped");
}

void Child::resume() const {
  check_system_call(pid_ != 0 && ::kill(pid_, SIGCONT) == 0, "resuming the child");
}

int Child::wait(Where where) {
  if (pid_ == 0) fail("the child is already reaped", where);
  return wait_for_exit(std::exchange(pid_, 0), where);
}

int wait_for_exit(pid_t pid, Where where) {
  int status = 0;
  if (!eventually([&] { return waitpid(pid, &status, WNOHANG) == pid; })) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    fail("the child does not end", where);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool register_role(const char* name, Role role) noexcept { return roles().emplace(name, role).second; }

void play_role_if_child(int argc, char** argv) {
  if (argc != 4 || argv[1] != kRoleOption) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kChildSocket, F_SETFD, FD_CLOEXEC);
  const Channel parent(kChildSocket);
  try {
    roles().at(argv[2])(parent, argv[3]);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in child " << argv[2] << ": " << error.what();
  }
  std::exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace support
