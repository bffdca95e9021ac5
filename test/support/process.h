// What this process holds, and what it prints.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

namespace support {

// A joined thread may be listed a moment longer, so compare counts with eventually().
std::vector<int> thread_ids();
std::vector<int> open_descriptors();
inline size_t thread_count() { return thread_ids().size(); }
inline size_t descriptor_count() { return open_descriptors().size(); }
// Bytes that malloc has handed out. Zero where a sanitizer has replaced it.
size_t heap_bytes();
// glibc counts the freed blocks in a thread's cache as handed out, which can be 240 KB for each thread. That
// cache can be turned off only as a program starts, so this starts the program again. Call it first in main.
void restart_without_malloc_cache(char** argv);
size_t resident_bytes();
// The scheduler's letter for a thread or process: R runs, S sleeps, T is stopped.
char task_state(pid_t id);
std::string read_file(const std::string& path);
std::string read_link(const std::string& path);
inline std::string own_path() { return read_link("/proc/self/exe"); }
// Lifts the soft limit on descriptors to the hard one.
void raise_descriptor_limit();

// Diverts a descriptor (STDOUT_FILENO, STDERR_FILENO) while it lives. Children inherit the diversion.
class Capture {
 public:
  explicit Capture(int descriptor);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  // All that was written so far.
  std::string text() const;

 private:
  int descriptor_;
  int original_;
  int file_;
};

}  // namespace support
