#include "test/support/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "test/support/check.h"

namespace support {
namespace {

struct CloseDirectory {
  void operator()(DIR* directory) const { closedir(directory); }
};

std::vector<int> numbered_entries(const char* path) {
  const std::unique_ptr<DIR, CloseDirectory> directory(opendir(path));
  check_system_call(directory != nullptr, path);
  std::vector<int> numbers;
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') numbers.push_back(std::stoi(entry->d_name));
  }
  return numbers;
}

}  // namespace

std::vector<int> thread_ids() { return numbered_entries("/proc/self/task"); }

std::vector<int> open_descriptors() {
  std::vector<int> descriptors = numbered_entries("/proc/self/fd");
  // The listing includes the descriptor that read it.
  std::erase_if(descriptors, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; });
  return descriptors;
}

size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void restart_without_malloc_cache(char** argv) {
  // A sanitizer and Valgrind have a malloc of their own, and the loader may drop the variable if ids differ.
  if (heap_bytes() == 0 || getauxval(AT_SECURE) != 0 || std::getenv("GLIBC_TUNABLES") != nullptr) return;
  setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
  check_system_call(execv(own_path().c_str(), argv) == 0, "execv");
}

size_t resident_bytes() {
  const std::string fields = read_file("/proc/self/statm");
  return std::stoul(fields.substr(fields.find(' '))) * getpagesize();
}

char task_state(pid_t id) {
  const std::string fields = read_file("/proc/" + std::to_string(id) + "/stat");
  return fields.at(fields.rfind(')') + 2);
}

std::string read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  check_system_call(file >= 0, path.c_str());
  std::string text;
  std::array<char, 16384> block{};
  for (ssize_t count = 0; (count = read(file, block.data(), block.size())) > 0;) {
    text.append(block.data(), count);
  }
  close(file);
  return text;
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  check_system_call(readlink(path.c_str(), target.data(), target.size() - 1) > 0, path.c_str());
  return target.data();
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  check_system_call(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

Capture::Capture(int descriptor)
    : descriptor_(descriptor),
      original_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)),
      file_(memfd_create("capture", MFD_CLOEXEC)) {
  std::fflush(nullptr);
  check_system_call(original_ >= 0 && file_ >= 0 && dup2(file_, descriptor_) >= 0, "diverting output");
}

Capture::~Capture() {
  std::fflush(nullptr);
  dup2(original_, descriptor_);
  close(original_);
  close(file_);
}

std::string Capture::text() const {
  std::fflush(nullptr);
  return read_file("/proc/self/fd/" + std::to_string(file_));
}

}  // namespace support
