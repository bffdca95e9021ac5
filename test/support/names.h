// DAT values in words, for failure messages and for checking what the library prints.
#pragma once

#include <string>

#include "test/support/dat.h"

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace support {

std::string describe_result(DAT_RETURN result);
std::string describe_event_number(int number);
std::string describe_status(DAT_DTO_COMPLETION_STATUS status);
std::string describe_event(const DAT_EVENT& event);
// In dotted form; empty for an address of another family.
std::string ipv4_text(const Address& address);

}  // namespace support
