// The syntax of dat.conf. Pure text in, entries and problems out: no files, no output, no state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dat {

constexpr size_t kMaxConfBytes = 1 << 20;
constexpr size_t kMaxConfLineBytes = 4096;

struct ConfEntry {
  unsigned line = 0;
  std::string name;
  uint32_t major = 0;
  uint32_t minor = 0;
  bool kernel = false;
  bool thread_safe = false;
  bool is_default = false;
  std::string library;
  std::string parameters;
  std::string text;  // The whole line, for datinfo to copy.

  // Other lines are well formed, but neither listed nor opened.
  bool enabled() const { return is_default && !kernel; }
  bool is_dat12() const { return major == 1 && minor == 2; }
};

struct ConfProblem {
  unsigned line = 0;  // 0: the whole file is refused.
  std::string cause;
  std::string name;  // The line's first field, if that could be read.
};

struct Conf {
  std::vector<ConfEntry> entries;
  std::vector<ConfProblem> problems;
};

// A bad line becomes a problem and costs no other line.
Conf parse_conf(std::string_view text);

// Text that is safe to show on a terminal: control characters become '?'.
std::string printable(std::string_view text);

}  // namespace dat
