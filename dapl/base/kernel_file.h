#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "dapl/base/cancellation.h"

namespace dapl {

// The start of a small file of /proc or /sys; empty if it cannot be read. Needs no heap, so that it can help
// to explain why memory has run out.
class KernelFile {
 public:
  explicit KernelFile(const char* path) noexcept {
    const NoCancellation no_cancellation;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    size_ = std::max<ssize_t>(read(file, text_.data(), text_.size()), 0);
    close(file);
    const std::string_view first = text().substr(0, std::min(text().find('\n'), line_.size() - 1));
    std::ranges::copy(first, line_.begin());
  }

  bool empty() const { return size_ == 0; }
  std::string_view text() const { return {text_.data(), size_}; }
  // The start of the first line.
  const char* line() const { return line_.data(); }

 private:
  std::array<char, 2048> text_;
  size_t size_ = 0;
  std::array<char, 32> line_{};
};

}  // namespace dapl
