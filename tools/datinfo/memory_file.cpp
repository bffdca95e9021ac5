#include "tools/datinfo/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace datinfo {
namespace {

ssize_t checked(ssize_t result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace

MemoryFile::MemoryFile()
    : descriptor_(checked(memfd_create("datinfo", MFD_CLOEXEC), "cannot make a memory file")) {}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

void MemoryFile::append(std::string_view text) const {
  while (!text.empty())
    text.remove_prefix(checked(write(descriptor_, text.data(), text.size()), "cannot write a memory file"));
}

std::string MemoryFile::contents() const {
  std::string text(std::clamp<off_t>(lseek(descriptor_, 0, SEEK_CUR), 0, 1 << 20), '\0');
  text.resize(checked(pread(descriptor_, text.data(), text.size(), 0), "cannot read a memory file"));
  return text;
}

}  // namespace datinfo
