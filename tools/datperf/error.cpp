#include "tools/datperf/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace datperf {

void throw_dat_error(DAT_RETURN status, const char* action) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (dat_strerror(status, &type, &subtype) != DAT_SUCCESS) {
    throw std::runtime_error(fmt::format("{}: DAT status {:#x}", action, status));
  }
  throw std::runtime_error(fmt::format("{}: {}{}{}", action, type, *subtype ? ", " : "", subtype));
}

void throw_errno(const char* action) { throw std::system_error(errno, std::generic_category(), action); }

}  // namespace datperf
