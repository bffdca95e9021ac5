#include "soft/memory/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/base/error.h"
#include "dapl/base/kernel_file.h"
#include "dapl/base/write_signals.h"

namespace dapl::soft {

Mapping::Mapping(size_t size, int flags, int fd)
    : start_(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0)), size_(size) {
  if (start_ == MAP_FAILED) throw system_error("mmap", errno);
  madvise(start_, size, MADV_NOHUGEPAGE);
  if ((flags & MAP_SHARED) != 0) madvise(start_, size, MADV_DONTFORK);
}

Mapping::~Mapping() {
  if (start_ != nullptr) munmap(start_, size_);
}

Mapping Mapping::anonymous(size_t size) { return {size, MAP_PRIVATE | MAP_ANONYMOUS, -1}; }

Mapping Mapping::shared(const Descriptor& file, size_t size) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) != size) {
    throw Error(failure(DAT_INVALID_PARAMETER), "the peer's shared memory is not sealed at the agreed size");
  }
  return {size, MAP_SHARED, file.get()};
}

bool overcommit_is_strict() { return KernelFile("/proc/sys/vm/overcommit_memory").text().starts_with('2'); }

Descriptor sealed_memory(size_t size, bool reserved) {
  Descriptor file(memfd_create("dapl-soft", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  const NoWriteSignals no_signals;
  checked(ftruncate(file.get(), static_cast<off_t>(size)), "ftruncate");
  if (reserved) checked(fallocate(file.get(), 0, 0, static_cast<off_t>(size)), "fallocate");
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "fcntl");
  return file;
}

}  // namespace dapl::soft
