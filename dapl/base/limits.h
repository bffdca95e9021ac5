// Which of the system's limits is behind a failure. A job under a batch system meets limits that its user has
// never seen, so a message names the limit and its value.
#pragma once

#include "dapl/base/error.h"

namespace dapl {

// "NAME is VALUE; remedy", or nothing if no limit that is set explains the errno of this call.
ErrorText limit_behind(const char* operation, int error_number) noexcept;

}  // namespace dapl
