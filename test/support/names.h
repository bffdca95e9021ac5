// DAT values in words, for failure messages.
#pragma once

#include <string>

#include "test/support/dat.h"

namespace support {

std::string describe_result(DAT_RETURN result);
std::string describe_event_number(int number);
std::string describe_status(DAT_DTO_COMPLETION_STATUS status);
std::string describe_event(const DAT_EVENT& event);

}  // namespace support
