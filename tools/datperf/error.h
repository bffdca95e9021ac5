// Failures end the run: they are thrown, and reported once by main.
#pragma once

#include <dat2/udat.h>

#include <stdexcept>

namespace datperf {

struct PeerStopped : std::runtime_error {
  PeerStopped() : std::runtime_error("the other end stopped") {}
};

[[noreturn]] void throw_dat_error(DAT_RETURN status, const char* action);
[[noreturn]] void throw_errno(const char* action);

inline void check(DAT_RETURN status, const char* action) {
  if (status != DAT_SUCCESS) [[unlikely]]
    throw_dat_error(status, action);
}

}  // namespace datperf
