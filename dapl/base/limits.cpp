#include "dapl/base/limits.h"

#include <sys/resource.h>

#include <cerrno>
#include <cstring>
#include <string_view>

#include "dapl/base/kernel_file.h"

namespace dapl {
namespace {

// Joins the limits that may be the cause.
class LimitList {
 public:
  void add_rlimit(int resource, const char* name, char ulimit_flag) {
    rlimit limit{};
    if (getrlimit(static_cast<__rlimit_resource>(resource), &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
      return;
    add(formatted("%s is %llu; raise it with ulimit -%c", name,
                  static_cast<unsigned long long>(limit.rlim_cur), ulimit_flag));
  }

  void add_sysctl(const char* name, const char* path) {
    const KernelFile value(path);
    add(formatted("%s is %s; an administrator can raise it", name, value.empty() ? "reached" : value.line()));
  }

  // The limit of the nearest control group that has one, under either version of cgroups.
  void add_task_limit() {
    const KernelFile groups("/proc/self/cgroup");
    const std::string_view text = groups.text();
    const size_t first_version = text.find(":pids:");
    const size_t start = text.find('/', first_version != text.npos ? first_version : text.find("0::"));
    if (start == text.npos) return;
    const char* const mount = first_version != text.npos ? "/sys/fs/cgroup/pids" : "/sys/fs/cgroup";
    for (std::string_view group = text.substr(start, text.find('\n', start) - start);;
         group = group.substr(0, group.rfind('/'))) {
      const KernelFile limit(
          formatted("%s%.*s/pids.max", mount, static_cast<int>(group.size()), group.data()).data());
      if (!limit.empty() && !limit.text().starts_with("max"))
        return add(formatted("the cgroup's pids.max is %s; ask for more tasks", limit.line()));
      if (group.empty()) return;
    }
  }

  const ErrorText& text() const { return text_; }

 private:
  void add(const ErrorText& limit) {
    text_ = text_[0] == '\0' ? limit : formatted("%s; or %s", text_.data(), limit.data());
  }

  ErrorText text_{};
};

}  // namespace

ErrorText limit_behind(const char* operation, int error_number) noexcept {
  const std::string_view call = operation;
  LimitList limits;
  // The second counts a user's descriptors on their way through Unix sockets.
  if (error_number == EMFILE || error_number == ETOOMANYREFS)
    limits.add_rlimit(RLIMIT_NOFILE, "RLIMIT_NOFILE", 'n');
  if (error_number == ENFILE) limits.add_sysctl("fs.file-max", "/proc/sys/fs/file-max");
  if (error_number == EFBIG) limits.add_rlimit(RLIMIT_FSIZE, "RLIMIT_FSIZE", 'f');
  if (error_number == ENOSPC && call == "epoll_ctl")
    limits.add_sysctl("fs.epoll.max_user_watches", "/proc/sys/fs/epoll/max_user_watches");
  // After mlockall(MCL_FUTURE).
  if (error_number == EAGAIN && call == "mmap") limits.add_rlimit(RLIMIT_MEMLOCK, "RLIMIT_MEMLOCK", 'l');

  const bool no_thread = error_number == EAGAIN && call == "pthread_create";
  if (no_thread) {
    limits.add_rlimit(RLIMIT_NPROC, "RLIMIT_NPROC", 'u');
    limits.add_task_limit();
  }
  if (error_number == ENOMEM || no_thread) {
    limits.add_rlimit(RLIMIT_AS, "RLIMIT_AS", 'v');
    limits.add_rlimit(RLIMIT_DATA, "RLIMIT_DATA", 'd');
  }
  if (error_number == ENOMEM && call == "mmap")
    limits.add_sysctl("vm.max_map_count", "/proc/sys/vm/max_map_count");
  return limits.text();
}

}  // namespace dapl
