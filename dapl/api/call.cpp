#include "dapl/api/call.h"

#include <new>

#include "dapl/base/log.h"
#include "dapl/object/arguments.h"

namespace dapl {

DAT_RETURN code_of(const std::exception& error) noexcept {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->code();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? kNoRoom : failure(DAT_INTERNAL_ERROR);
}

DAT_RETURN report(const std::exception& error) noexcept {
  if (const ErrorText cause = cause_of(error); cause[0] != '\0') log(Log::Error, "%s", cause.data());
  return code_of(error);
}

}  // namespace dapl
