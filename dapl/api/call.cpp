#include "dapl/api/call.h"

#include <cerrno>
#include <new>

#include "dapl/base/log.h"
#include "dapl/object/arguments.h"

namespace dapl {

DAT_RETURN code_of(const std::exception& error) noexcept {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->code();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? kNoRoom : failure(DAT_INTERNAL_ERROR);
}

DAT_RETURN report(const std::exception& error) noexcept {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    log(Log::Error, "%s", system_error("malloc", ENOMEM).what());
  } else if (*error.what() != '\0') {
    log(Log::Error, "%s", error.what());
  }
  return code_of(error);
}

}  // namespace dapl
