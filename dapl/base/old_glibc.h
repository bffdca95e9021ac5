// What Linux 4.18 has and glibc before 2.27 does not declare. Meson includes this ahead of every C++ file
// when it builds against such a glibc, so the rest of the source is written for a current one.
#pragma once

#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

// These are in <linux/fcntl.h>, which clashes with <fcntl.h>.
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 0x0001
#define F_SEAL_SHRINK 0x0002
#define F_SEAL_GROW 0x0004
#define F_SEAL_WRITE 0x0008

static inline int memfd_create(const char* name, unsigned flags) noexcept {
  return static_cast<int>(syscall(SYS_memfd_create, name, flags));
}
