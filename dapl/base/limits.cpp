#include "dapl/base/limits.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "dapl/base/kernel_file.h"

namespace dapl {
namespace {

struct Rlimit {
  int resource;
  const char* name;
  char ulimit_flag;
  const char* unit;
};

constexpr Rlimit kRlimits[] = {
    {RLIMIT_AS, "RLIMIT_AS", 'v', " bytes"},       {RLIMIT_DATA, "RLIMIT_DATA", 'd', " bytes"},
    {RLIMIT_FSIZE, "RLIMIT_FSIZE", 'f', " bytes"}, {RLIMIT_MEMLOCK, "RLIMIT_MEMLOCK", 'l', " bytes"},
    {RLIMIT_NOFILE, "RLIMIT_NOFILE", 'n', ""},     {RLIMIT_NPROC, "RLIMIT_NPROC", 'u', ""}};

// Joins the limits that may be the cause.
class LimitList {
 public:
  void add_rlimit(int resource) {
    if (const ErrorText limit = describe_rlimit(resource); limit[0] != '\0') add(limit);
  }

  void add_sysctl(const char* name, const char* path) {
    const KernelFile value(path);
    add(formatted("%s is %s; an administrator can raise it", name, value.empty() ? "reached" : value.line()));
  }

  void add(const ErrorText& limit) {
    text_ = text_[0] == '\0' ? limit : formatted("%s; or %s", text_.data(), limit.data());
  }

  const ErrorText& text() const { return text_; }

 private:
  ErrorText text_{};
};

}  // namespace

ErrorText describe_rlimit(int resource) noexcept {
  const Rlimit* const row = std::ranges::find(kRlimits, resource, &Rlimit::resource);
  rlimit limit{};
  if (row == std::end(kRlimits) || getrlimit(static_cast<__rlimit_resource>(resource), &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY)
    return {};
  return formatted(
      "%s is %llu%s; %s ulimit -%c", row->name, static_cast<unsigned long long>(limit.rlim_cur), row->unit,
      limit.rlim_cur < limit.rlim_max ? "raise it with" : "have an administrator raise the hard limit of",
      row->ulimit_flag);
}

ErrorText limit_behind(const char* operation, int error_number) noexcept {
  const std::string_view call = operation;
  LimitList limits;
  // The second counts a user's descriptors on their way through Unix sockets.
  if (error_number == EMFILE || error_number == ETOOMANYREFS) limits.add_rlimit(RLIMIT_NOFILE);
  if (error_number == ENFILE) limits.add_sysctl("fs.file-max", "/proc/sys/fs/file-max");
  if (error_number == EFBIG) limits.add_rlimit(RLIMIT_FSIZE);
  if (error_number == ENOSPC && call == "epoll_ctl")
    limits.add_sysctl("fs.epoll.max_user_watches", "/proc/sys/fs/epoll/max_user_watches");
  // After mlockall(MCL_FUTURE).
  if (error_number == EAGAIN && call == "mmap") limits.add_rlimit(RLIMIT_MEMLOCK);

  const bool no_thread = error_number == EAGAIN && call == "pthread_create";
  if (no_thread) {
    limits.add_rlimit(RLIMIT_NPROC);
    limits.add(formatted("the cgroup's pids.max may be reached; ask for more tasks"));
  }
  if (error_number == ENOMEM || no_thread) {
    limits.add_rlimit(RLIMIT_AS);
    limits.add_rlimit(RLIMIT_DATA);
  }
  if (error_number == ENOMEM && call == "mmap")
    limits.add_sysctl("vm.max_map_count", "/proc/sys/vm/max_map_count");
  return limits.text();
}

}  // namespace dapl
