// Which of the system's limits is behind a failure. A job under a batch system meets limits that its user has
// never seen, so a message names the limit and its value.
#pragma once

#include "dapl/base/error.h"

namespace dapl {

// "RLIMIT_MEMLOCK is 65536 bytes; remedy", or nothing if it is unlimited.
ErrorText describe_rlimit(int resource) noexcept;

// "NAME is VALUE; remedy", or nothing if no limit that is set explains the errno of this call.
ErrorText limit_behind(const char* operation, int error_number) noexcept;

}  // namespace dapl
