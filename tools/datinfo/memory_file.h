#pragma once

#include <string>
#include <string_view>

namespace datinfo {

// A file with no name, shared with child processes. Unlike a pipe it never makes its writer wait.
class MemoryFile {
 public:
  MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }
  std::string path() const;
  void append(std::string_view text) const;
  // The first megabyte.
  std::string contents() const;

 private:
  int descriptor_;
};

}  // namespace datinfo
