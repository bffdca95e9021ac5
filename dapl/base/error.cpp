#include "dapl/base/error.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <new>

#include "dapl/base/limits.h"

namespace dapl {
namespace {

DAT_RETURN code_for(int error_number) {
  switch (error_number) {
    case EINVAL: return failure(DAT_INVALID_PARAMETER);
    case ENOMEM:
    case ENOBUFS: return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case EFBIG:
    case ETOOMANYREFS:
    case ENOSPC: return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
    case EOVERFLOW:
    case EMSGSIZE: return failure(DAT_LENGTH_ERROR);
    case EACCES: return failure(DAT_PRIVILEGES_VIOLATION);
    case EPERM: return failure(DAT_PROTECTION_VIOLATION);
    case EBUSY: return failure(DAT_INVALID_STATE);
    case EADDRNOTAVAIL:
    case EHOSTUNREACH:
    case ENETUNREACH: return failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
    case EAFNOSUPPORT: return failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
    case ETIMEDOUT: return failure(DAT_TIMEOUT_EXPIRED);
    case EADDRINUSE: return failure(DAT_CONN_QUAL_IN_USE);
    case ENOSYS:
    case EOPNOTSUPP: return failure(DAT_MODEL_NOT_SUPPORTED);
    default: return failure(DAT_INTERNAL_ERROR);
  }
}

}  // namespace

ErrorText formatted(const char* format, ...) noexcept {
  ErrorText text;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  return text;
}

Error::Error(DAT_RETURN code, const char* format, ...) noexcept : code_(code) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text_.data(), text_.size(), format, arguments);
  va_end(arguments);
}

Error system_error(const char* operation, int error_number) noexcept {
  const ErrorText limit = limit_behind(operation, error_number);
  const char* const cause = error_number == EMFILE ? "out of file descriptors" : error_text(error_number);
  return {code_for(error_number), "%s: %s%s%s", operation, cause, limit[0] != '\0' ? ", " : "", limit.data()};
}

ErrorText cause_of(const std::exception& error) noexcept {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  return formatted("%s", no_memory ? system_error("malloc", ENOMEM).what() : error.what());
}

int checked(int result, const char* operation) {
  if (result < 0) throw system_error(operation, errno);
  return result;
}

const char* error_text(int error_number) noexcept {
  // GNU's form uses the buffer only for a number that it does not know.
  std::array<char, 32> unknown;
  const char* text = strerror_r(error_number, unknown.data(), unknown.size());
  return text != unknown.data() ? text : "unknown error";
}

}  // namespace dapl
